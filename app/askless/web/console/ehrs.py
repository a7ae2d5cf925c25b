"""Pages that register EHRs and test their connections."""

from anyio import to_thread
from fastapi import Request, Response

from askless.context import Context
from askless.core.caller import DEFAULT_SITE
from askless.core.ehrs import Ehr
from askless.database.transaction import Transaction
from askless.ehr import records, service, signing
from askless.ehr.connection_checks import check_connection
from askless.http.routing import get_public_url
from askless.notifications.backlog import get_backlog
from askless.oauth.client import CheckResult
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, parse_form
from askless.web.launch import CALLBACK_PATH, LAUNCH_PATH
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/ehrs")

_MAX_LISTED_WRITES = 50
_CLIENT_CONTROLS = (
    Control(
        "client_id",
        "Client id",
        "The EHR issues it when Askless is registered there.",
        required=True,
    ),
    Control(
        "backend_client_id",
        "Client id for write-back",
        "Only if the EHR issues a second one for Backend Services.",
    ),
    Control(
        "algorithm",
        "Signing algorithm",
        choices={"RS384": "RS384", "ES384": "ES384"},
        default="RS384",
    ),
    Control(
        "frame_origins",
        "Origins that may frame Askless",
        "One to a line, like https://ehr.example. Leave it empty if the EHR opens a new window.",
        is_list=True,
    ),
    Control(
        "write_back",
        "Write results to this EHR",
        "The answers and scores of its patients' completed sessions go to their charts.",
        "flag",
    ),
)


@router.get("")
async def show_ehrs(request: Request, context: AdminPage) -> Response:
    return await _render_ehrs(request, context, Form(_build_new_controls(request)))


@router.post("")
async def add_ehr(request: Request, context: AdminPage) -> Response:
    form = Form(_build_new_controls(request), await parse_form(request))
    with form.capture_errors(private_address="base_url", invalid_url="base_url"):
        ehr = Ehr(**form.parse_values())
        await context.write(
            _register_ehr, ehr, await to_thread.run_sync(signing.generate_signing_keys)
        )
        return redirect_to(request, f"/admin/ehrs/{ehr.name}", "Added. Now test the connection.")
    return await _render_ehrs(request, context, form)


@router.post("/keys/replace")
async def replace_keys(request: Request, context: AdminPage) -> Response:
    keys = await to_thread.run_sync(signing.generate_signing_keys)
    await context.write(signing.replace_signing_keys, keys)
    return redirect_to(request, "/admin/ehrs", "The signing keys are replaced.")


@router.post("/writes/all/retry")
async def retry_writes(request: Request, context: AdminPage) -> Response:
    await context.write(records.retry_writes)
    return redirect_to(request, "/admin/ehrs", "The writes are queued again.")


@router.post("/writes/{write_id}/discard")
async def discard_write(request: Request, context: AdminPage, write_id: Name) -> Response:
    """Discard a pending write, whose id is its session's."""
    await context.write(records.discard_write, write_id)
    return redirect_to(request, "/admin/ehrs", "The write is discarded. Update the chart by hand.")


@router.get("/{name}")
async def show_ehr(request: Request, context: AdminPage, name: Name) -> Response:
    return _render_ehr(request, context, await context.read(service.get_ehr, name))


@router.post("/{name}")
async def save_ehr(request: Request, context: AdminPage, name: Name) -> Response:
    ehr = await context.read(service.get_ehr, name)
    form = Form(_CLIENT_CONTROLS, await parse_form(request))
    with form.capture_errors():
        changed = Ehr(name=name, base_url=ehr.base_url, site=ehr.site, **form.parse_values())
        await context.write(service.update_ehr, changed)
        return redirect_to(request, f"/admin/ehrs/{name}", "Saved.")
    return _render_ehr(request, context, ehr, form)


@router.post("/{name}/test")
async def run_connection_test(request: Request, context: AdminPage, name: Name) -> Response:
    ehr = await context.read(service.get_ehr, name)
    key = await context.read(signing.get_signing_key, ehr.algorithm)
    checks = await check_connection(ehr, key, context.runtime.settings)
    return _render_ehr(request, context, ehr, checks=checks)


@router.post("/{name}/remove")
async def delete_ehr(request: Request, context: AdminPage, name: Name) -> Response:
    await context.write(service.remove_ehr, name)
    return redirect_to(request, "/admin/ehrs", "The EHR is removed.")


def _register_ehr(tx: Transaction, ehr: Ehr, keys: list[signing.SigningKey]) -> None:
    service.create_ehr(tx, ehr)
    signing.add_missing_signing_keys(tx, keys)


def _build_new_controls(request: Request) -> list[Control]:
    sites = request.state.site_titles
    return [
        Control("name", "Name", "Letters, digits and hyphens, like main-ehr.", required=True),
        Control("base_url", "FHIR base URL", "Like https://ehr.example/fhir.", required=True),
        Control(
            "site",
            "Site",
            "Its patients' sessions belong here.",
            choices=sites,
            default=DEFAULT_SITE,
        ),
        *_CLIENT_CONTROLS,
    ]


async def _render_ehrs(request: Request, context: Context, form: Form) -> Response:
    return render_form(
        request,
        "console/ehrs.html",
        form,
        backlog=await context.read(get_backlog, service.CHANNEL_NAME, _MAX_LISTED_WRITES),
        ehrs=await context.read(service.list_ehrs),
        jwks_url=get_public_url(request) + signing.JWKS_PATH,
    )


def _render_ehr(
    request: Request,
    context: Context,
    ehr: Ehr,
    form: Form | None = None,
    checks: list[CheckResult] | None = None,
) -> Response:
    if form is None:
        form = Form(_CLIENT_CONTROLS)
        form.set_values(ehr.model_dump())
    return render_form(
        request,
        "console/ehr.html",
        form,
        ehr=ehr,
        checks=checks,
        launch_url=get_public_url(request) + LAUNCH_PATH,
        redirect_uri=get_public_url(request) + CALLBACK_PATH.format(name=ehr.name),
        is_read_only=ehr in context.runtime.settings.ehrs,
        jwks_url=get_public_url(request) + signing.JWKS_PATH,
    )
