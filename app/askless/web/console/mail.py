"""Pages that set each site's on-call e-mail addresses and show their deliveries."""

from fastapi import Request, Response

from askless.context import Context
from askless.notifications import on_call
from askless.notifications.schemas import NotificationFilter, OnCallRequest
from askless.notifications.service import list_notifications
from askless.sites.service import list_site_names
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, parse_form
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/email")

_CONTROLS = (Control("addresses", "On-call addresses", "One to a line.", is_list=True, rows=4),)
_RECENT_COUNT = 20


@router.get("")
async def show_mail_sites(request: Request, context: AdminPage) -> Response:
    sites = await context.read(
        lambda tx: [on_call.get_on_call(tx, site) for site in list_site_names(tx)]
    )
    return render_page(request, "console/mail_sites.html", sites=sites)


@router.get("/{site}")
async def show_on_call(request: Request, context: AdminPage, site: Name) -> Response:
    form = Form(_CONTROLS)
    form.set_values({"addresses": (await context.read(on_call.get_on_call, site)).addresses})
    return await _render_on_call(request, context, site, form)


@router.post("/{site}")
async def save_on_call(request: Request, context: AdminPage, site: Name) -> Response:
    form = Form(_CONTROLS, await parse_form(request))
    with form.capture_errors():
        addresses = form.parse_values().get("addresses", ())
        await context.write(on_call.set_on_call, site, OnCallRequest(addresses=addresses))
        return redirect_to(request, f"/admin/email/{site}", "Saved.")
    return await _render_on_call(request, context, site, form)


@router.post("/{site}/test")
async def send_test_mail(request: Request, context: AdminPage, site: Name) -> Response:
    await context.write(on_call.send_test_mail, site)
    notice = "A test message is queued. Its result appears under Latest messages."
    return redirect_to(request, f"/admin/email/{site}", notice)


async def _render_on_call(request: Request, context: Context, site: str, form: Form) -> Response:
    filters = NotificationFilter(channel=on_call.OnCallChannel.name, site=site, limit=_RECENT_COUNT)
    return render_form(
        request,
        "console/on_call.html",
        form,
        on_call=await context.read(on_call.get_on_call, site),
        recent=(await context.read(list_notifications, filters)).items,
    )
