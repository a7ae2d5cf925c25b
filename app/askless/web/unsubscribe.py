"""The page on which a patient stops a schedule's e-mails. Its address is the credential."""

from fastapi import Request, Response

from askless.context import Context
from askless.core.caller import Caller
from askless.http.bodies import SMALL_BODY_BYTES
from askless.http.routing import get_runtime
from askless.schedules.mail import find_subscription, stop_mail
from askless.web.errors import LinkNeededError
from askless.web.rendering import render_page
from askless.web.routing import (
    count_unauthenticated_request,
    create_page_router,
    get_system_context,
)

router = create_page_router("/stop", max_body_size=SMALL_BODY_BYTES)

_PATIENT = Caller("patient", "Patient", "patient")


@router.api_route("/{stop_code}", methods=["GET", "POST"])
async def stop_patient_mail(request: Request, stop_code: str) -> Response:
    """Only a POST stops them, since scanners open links.

    It needs no CSRF token and does not redirect, so that a mail program's button works (RFC 8058).
    """
    await count_unauthenticated_request(request)
    runtime, subscription = get_runtime(request), None
    if stop_code.isprintable():
        subscription = await get_system_context(request).read(find_subscription, stop_code)
    if subscription is None:
        raise LinkNeededError("Open the link in the e-mail again.")
    if is_post := request.method == "POST":
        await Context(runtime, _PATIENT).write(stop_mail, stop_code)
    return render_page(
        request,
        "patient/stop.html",
        translator=subscription.translator,
        is_stopped=subscription.is_stopped or is_post,
        page_path=request.url.path,
        is_shared_device=False,
        auto_redirect=None,
    )
