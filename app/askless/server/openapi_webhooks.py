"""The requests that the service sends to a site's webhook, for the OpenAPI document."""

from typing import Any

from askless.core.clock import EXAMPLE_ID
from askless.notifications.outbox import BOUND_EVENT_TYPE, TEST_EVENT_TYPE

Json = dict[str, Any]

_SESSION_DATA = {"needs_review": True, "session": EXAMPLE_ID, "site": "default"}
_ALERT_DATA = _SESSION_DATA | {"alert": EXAMPLE_ID}
_ASSESSMENT_DATA = _SESSION_DATA | {
    "needs_review": False,
    "schedule": EXAMPLE_ID,
    "assessment": EXAMPLE_ID,
}
_BOUND_DATA = _SESSION_DATA | {
    "needs_review": False,
    "session": None,
    "screener": "phq9",
    "calibration": EXAMPLE_ID,
}
# The cause of each event, and an example of its `data` that has every key.
_EVENTS: dict[str, tuple[str, Json]] = {
    "alert.raised": ("An answer raised an alert", _ALERT_DATA),
    "alert.unacknowledged": ("An alert is still unacknowledged", _ALERT_DATA),
    "session.completed": ("A session completed", _SESSION_DATA),
    "session.expired": ("A session expired", _SESSION_DATA),
    "assessment.due": ("A scheduled assessment started", _ASSESSMENT_DATA),
    "assessment.missed": ("A scheduled assessment was missed", _ASSESSMENT_DATA),
    BOUND_EVENT_TYPE: ("A screener's live error rate exceeds its bound", _BOUND_DATA),
    TEST_EVENT_TYPE: ("An administrator tested the webhook", {"site": "default"}),
}
_HEADERS = {
    "webhook-id": "The same in every attempt. Drop repeats by it.",
    "webhook-timestamp": "The time of this attempt, in seconds since the Unix epoch.",
    "webhook-signature": "Signatures in the Standard Webhooks format, separated by spaces.",
}
_RESPONSES = {
    "2XX": {"description": "The event is delivered. Answer an unknown `type` this way too."},
    "default": {"description": "The attempt failed. `Retry-After` delays the next one."},
}
_JSON_TYPES = {bool: "boolean", str: "string", type(None): "null"}


def describe_webhooks() -> Json:
    """Return the document's `webhooks` object."""
    return {event_type: {"post": _describe_event(event_type)} for event_type in _EVENTS}


def _describe_event(event_type: str) -> Json:
    summary, data = _EVENTS[event_type]
    data_schemas: dict[str, Json] = {
        key: {"type": _JSON_TYPES[type(value)]} for key, value in data.items()
    }
    if event_type == "assessment.missed":  # one that never started has no session
        data_schemas["session"] = {"type": ["string", "null"]}
    schema = _describe_object(
        type={"type": "string", "const": event_type},
        timestamp={"type": "string", "format": "date-time"},
        data=_describe_object(**data_schemas),
    )
    example = {"type": event_type, "timestamp": "2027-01-04T09:30:00+00:00", "data": data}
    return {
        "summary": summary,
        "tags": ["Notifications"],
        "parameters": [
            {"name": name, "in": "header", "required": True, "description": description}
            | {"schema": {"type": "string"}}
            for name, description in _HEADERS.items()
        ],
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": schema, "example": example}},
        },
        "responses": _RESPONSES,
    }


def _describe_object(**properties: Json) -> Json:
    return {"type": "object", "required": list(properties), "properties": properties}
