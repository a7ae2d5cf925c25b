"""Prometheus metrics: this replica's requests, and the backlogs that all replicas share."""

from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

from askless.database.transaction import Transaction
from askless.http.declarations import describe_text_response
from askless.http.routing import Admin, create_api_router
from askless.jobs.service import count_jobs
from askless.notifications.service import count_failing_notifications
from askless.sessions.worklist import count_awaiting_review, count_open_alerts

router = create_api_router("", "Health")

_BACKLOG = Gauge("askless_backlog", "Pending work, across all replicas.", ("of",))


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses=describe_text_response("text/plain", 'askless_backlog{of="queued_jobs"} 1.0\n'),
)
async def get_metrics(context: Admin) -> PlainTextResponse:
    await context.read(_update_backlog_gauges)
    return PlainTextResponse(generate_latest(), media_type=CONTENT_TYPE_LATEST)


def _update_backlog_gauges(tx: Transaction) -> None:
    counts = {
        "queued_jobs": count_jobs(tx, "queued"),
        "running_jobs": count_jobs(tx, "running"),
        "unacknowledged_alerts": count_open_alerts(tx),
        "sessions_awaiting_review": count_awaiting_review(tx),
        "failing_notifications": count_failing_notifications(tx),
    }
    for name, count in counts.items():
        _BACKLOG.labels(name).set(count)
