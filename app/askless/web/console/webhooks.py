"""Pages that configure each site's webhook and show its deliveries."""

from fastapi import Request, Response

from askless.context import Context
from askless.notifications import service
from askless.notifications.schemas import NotificationFilter, WebhookRequest
from askless.notifications.urls import mask_password
from askless.sites.service import get_site, list_site_names
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, parse_form
from askless.web.forms.state import write_once
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/webhooks")

_CONTROLS = (
    Control(
        "url",
        "Address",
        "Where the clinic's own system listens, over https. A password is hidden once saved.",
        required=True,
    ),
    Control(
        "new_secret",
        "Replace the signing secret",
        "Give the receiver the new one. The old one keeps working for a day.",
        "flag",
    ),
)
_RECENT_COUNT = 10


@router.get("")
async def show_webhooks(request: Request, context: AdminPage) -> Response:
    webhooks = await context.read(
        lambda tx: {site: service.find_webhook(tx, site) for site in list_site_names(tx)}
    )
    return render_page(request, "console/webhooks.html", webhooks=webhooks)


@router.get("/{site}")
async def show_webhook(request: Request, context: AdminPage, site: Name) -> Response:
    return await _render_webhook(request, context, site)


@router.post("/{site}")
async def save_webhook(request: Request, context: AdminPage, site: Name) -> Response:
    form = Form(_CONTROLS, await parse_form(request))
    with form.capture_errors(private_address="url", invalid_url="url", password_required="url"):
        webhook = await write_once(
            request, context, service.set_webhook, site, WebhookRequest(**form.parse_values())
        )
        if webhook.secret is None:
            return redirect_to(request, f"/admin/webhooks/{site}", "Saved.")
        return await _render_webhook(request, context, site, new_secret=webhook.secret)
    form.data["url"] = [mask_password(form.get_text("url"))]
    return await _render_webhook(request, context, site, form)


@router.post("/{site}/test")
async def send_test_message(request: Request, context: AdminPage, site: Name) -> Response:
    await context.write(service.send_test_event, site)
    notice = "A test message is queued. Its result appears under Latest deliveries."
    return redirect_to(request, f"/admin/webhooks/{site}", notice)


@router.post("/{site}/remove")
async def delete_webhook(request: Request, context: AdminPage, site: Name) -> Response:
    await context.write(service.remove_webhook, site)
    return redirect_to(request, "/admin/webhooks", "The webhook is removed.")


async def _render_webhook(
    request: Request,
    context: Context,
    site: str,
    form: Form | None = None,
    new_secret: str | None = None,
) -> Response:
    await context.read(get_site, site)
    webhook = await context.read(service.find_webhook, site)
    failing_filter = NotificationFilter(site=site, failing=True)
    recent_filter = NotificationFilter(site=site, limit=_RECENT_COUNT)
    form = form or Form(_CONTROLS, {"url": [webhook.url if webhook else ""]})
    return render_form(
        request,
        "console/webhook.html",
        form,
        site=site,
        webhook=webhook,
        new_secret=new_secret,
        failing=(await context.read(service.list_notifications, failing_filter)).items,
        recent=(await context.read(service.list_notifications, recent_filter)).items,
    )
