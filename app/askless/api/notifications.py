"""The REST routes of webhooks, on-call addresses and their notifications."""

from typing import Annotated

from fastapi import Query

from askless.database.paging import Page
from askless.http.declarations import declare_errors
from askless.http.path_parameters import SiteName
from askless.http.routing import Admin, create_api_router
from askless.notifications import on_call, service
from askless.notifications.errors import (
    InvalidUrlError,
    MailNotConfiguredError,
    NoOnCallAddressError,
    PasswordRequiredError,
    PrivateAddressError,
    WebhookNotFoundError,
)
from askless.notifications.schemas import (
    NotificationFilter,
    NotificationView,
    OnCallRequest,
    OnCallView,
    WebhookRequest,
    WebhookView,
)

router = create_api_router("/v1", "Notifications")


@router.put("/sites/{site}/webhook")
@declare_errors(PrivateAddressError, InvalidUrlError, PasswordRequiredError)
async def set_webhook(context: Admin, site: SiteName, request: WebhookRequest) -> WebhookView:
    return await context.write(service.set_webhook, site, request)


@router.get("/sites/{site}/webhook")
@declare_errors(WebhookNotFoundError)
async def get_webhook(context: Admin, site: SiteName) -> WebhookView:
    return await context.read(service.get_webhook, site)


@router.delete("/sites/{site}/webhook", status_code=204)
@declare_errors(WebhookNotFoundError)
async def remove_webhook(context: Admin, site: SiteName) -> None:
    """Delete the webhook and its undelivered events."""
    await context.write(service.remove_webhook, site)


@router.post("/sites/{site}/webhook/test", status_code=202)
@declare_errors(WebhookNotFoundError)
async def send_test_event(context: Admin, site: SiteName) -> NotificationView:
    """Queue a `webhook.test` event for one attempt. `GET /v1/notifications` has the result."""
    return await context.write(service.send_test_event, site)


@router.put("/sites/{site}/on-call")
@declare_errors(MailNotConfiguredError)
async def set_on_call(context: Admin, site: SiteName, request: OnCallRequest) -> OnCallView:
    """Replace the addresses that are sent an e-mail for each alert."""
    return await context.write(on_call.set_on_call, site, request)


@router.get("/sites/{site}/on-call")
async def get_on_call(context: Admin, site: SiteName) -> OnCallView:
    return await context.read(on_call.get_on_call, site)


@router.post("/sites/{site}/on-call/test", status_code=204)
@declare_errors(NoOnCallAddressError)
async def send_test_mail(context: Admin, site: SiteName) -> None:
    """Queue an e-mail to each address. `GET /v1/notifications?channel=on_call` has the results."""
    await context.write(on_call.send_test_mail, site)


@router.get("/notifications")
async def list_notifications(
    context: Admin, filters: Annotated[NotificationFilter, Query()]
) -> Page[NotificationView]:
    return await context.read(service.list_notifications, filters)
