"""SMART EHR launch: the launch URL, and the callback that opens the patient's history."""

from contextlib import AbstractAsyncContextManager

from fastapi import Depends, Request, Response

from askless.auth.accounts.errors import SignInRefusedError
from askless.auth.accounts.external import Identity, save_external_account
from askless.auth.accounts.sign_ins import sign_in
from askless.core.ehrs import Ehr
from askless.database.transaction import Transaction
from askless.ehr.client import EhrClient, open_ehr_client
from askless.ehr.launch_context import discover_relying_party, fetch_launch
from askless.ehr.launches import Launch, create_launch
from askless.ehr.service import find_ehr_by_url, get_ehr
from askless.ehr.signing import get_signing_key
from askless.oauth.sign_on import build_identity
from askless.web import cookies
from askless.web.code_flow import redirect_to_provider, resume_flow
from askless.web.launch_state import LAUNCH_PARAMETER
from askless.web.rendering import redirect_to, render_page
from askless.web.routing import (
    allow_registered_frames,
    create_page_router,
    find_current_sign_in,
    get_system_context,
)
from askless.web.sign_in import PUBLIC, redirect_signed_in
from askless_engines.data.instrument import Name

router = create_page_router()

LAUNCH_PATH = "/launch"
CALLBACK_PATH = "/launch/{name}/callback"  # one for each EHR, against mix-up attacks
_FRAMEABLE = [*PUBLIC, Depends(allow_registered_frames)]


@router.get(LAUNCH_PATH, dependencies=_FRAMEABLE)
async def start_launch(request: Request, iss: str = "", launch: str = "") -> Response:
    ehr = await get_system_context(request).read(find_ehr_by_url, iss)
    if ehr is None:
        raise SignInRefusedError("The launch's 'iss' is not a registered EHR.")
    if not launch:
        raise SignInRefusedError("The 'launch' parameter is missing. Open Askless from a chart.")
    request.state.frame_origins = ehr.frame_origins
    if cookies.is_framed(request) and not cookies.get_cookie(request, cookies.PROBE):
        return _probe_cookies(request)
    async with await _open_client(request, ehr) as client:
        party = await discover_relying_party(client)
    parameters = {"aud": iss, "launch": launch}
    return await redirect_to_provider(
        request, party, CALLBACK_PATH.format(name=ehr.name), parameters
    )


@router.get(CALLBACK_PATH, dependencies=_FRAMEABLE)
async def finish_launch(request: Request, name: Name) -> Response:
    context = get_system_context(request)
    async with resume_flow(request, CALLBACK_PATH.format(name=name)) as flow:
        ehr = await context.read(get_ehr, name)
        async with await _open_client(request, ehr) as client:
            party = await discover_relying_party(client)
            authorization = await party.complete_flow(flow, request.query_params)
            launch = await fetch_launch(client, authorization)
        identity = build_identity(authorization.claims, launch.practitioner, ehr.base_url)
        current = await find_current_sign_in(request)
        launch_id, secret = await context.write(
            _open_launch, ehr, identity, launch, current.caller.id if current else None
        )
    path = f"/subjects?{LAUNCH_PARAMETER}={launch_id}"
    return await redirect_signed_in(request, secret, path) if secret else redirect_to(request, path)


def _probe_cookies(request: Request) -> Response:
    """Find out if the frame keeps cookies, before the EHR's single-use `launch` is spent."""
    if "probed" in request.query_params:
        window_url = f"{LAUNCH_PATH}?{request.url.remove_query_params('probed').query}"
        return render_page(request, "accounts/new_window.html", window_url=window_url)
    response = redirect_to(request, f"{LAUNCH_PATH}?{request.url.query}&probed=1")
    cookies.set_cookie(request, response, cookies.PROBE, "1", path=LAUNCH_PATH, max_age=60)
    return response


async def _open_client(request: Request, ehr: Ehr) -> AbstractAsyncContextManager[EhrClient]:
    context = get_system_context(request)
    key = await context.read(get_signing_key, ehr.algorithm)
    return open_ehr_client(ehr, key, context.runtime.settings)


def _open_launch(
    tx: Transaction, ehr: Ehr, identity: Identity, launch: Launch, signed_in_id: str | None
) -> tuple[str, str | None]:
    """Return the launch's id, and a new sign-in's secret unless the browser has this account's.

    Replacing that sign-in would invalidate the forms of the other charts that are open.
    """
    account_id = save_external_account(tx, identity, "clinic", ehr.site)
    secret = None if account_id == signed_in_id else sign_in(tx, account_id)
    return create_launch(tx, account_id, ehr.name, launch), secret
