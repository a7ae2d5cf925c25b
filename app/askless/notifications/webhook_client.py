"""One delivery attempt over HTTP."""

from dataclasses import dataclass, field

import anyio
import httpx
import orjson

from askless.core.clock import get_current_time
from askless.core.settings import Settings
from askless.notifications.outbox import Claim, DeliveryResult
from askless.notifications.scheduling import parse_retry_after
from askless.notifications.signing import build_signature_headers
from askless.notifications.transport import create_http_client, describe_failure

# From the start of name resolution to the end of the response headers.
DELIVERY_TIMEOUT_SECONDS = 15


@dataclass(frozen=True, slots=True)
class WebhookMessage:
    claim: Claim
    url: str = field(repr=False)
    secrets: list[str] = field(repr=False)


async def send_webhook(message: WebhookMessage, settings: Settings) -> DeliveryResult:
    """POST the claimed event to its URL. Every failure is returned as a result, never raised."""
    try:
        with anyio.fail_after(DELIVERY_TIMEOUT_SECONDS):
            response = await _post_event(message, settings)
    except TimeoutError:
        return DeliveryResult(
            f"The receiver did not respond within {DELIVERY_TIMEOUT_SECONDS} seconds."
        )
    except Exception as error:
        return DeliveryResult(describe_failure(error, "receiver"))
    if response.is_success:
        return DeliveryResult()
    retry_after = parse_retry_after(response.headers, get_current_time())
    return DeliveryResult(f"The receiver answered {response.status_code}.", retry_after)


async def _post_event(message: WebhookMessage, settings: Settings) -> httpx.Response:
    """Send the request, without reading the response's body."""
    body = orjson.dumps(message.claim.event).decode()
    headers = {"content-type": "application/json"} | build_signature_headers(
        message.claim.notification_id, body, message.secrets, get_current_time()
    )
    async with (
        create_http_client(settings) as client,
        client.stream("POST", message.url, content=body, headers=headers) as response,
    ):
        return response
