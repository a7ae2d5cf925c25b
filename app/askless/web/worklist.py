"""The worklist."""

from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel

from askless.audit.service import record_audit_entries
from askless.context import Context
from askless.core.secrets import compute_digest
from askless.database.paging import Paging
from askless.database.transaction import Transaction
from askless.ehr.service import CHANNEL_NAME as EHR_CHANNEL
from askless.http.routing import PagingQuery
from askless.monitoring.flags import list_active_flags
from askless.notifications.backlog import get_backlog
from askless.notifications.service import list_delivery_problems
from askless.schedules.schemas import Task
from askless.schedules.tasks import list_tasks
from askless.sessions.deterioration import mark_deterioration_seen
from askless.sessions.worklist import Queue, list_queues, record_listing
from askless.web.rendering import redirect_to, render_page
from askless.web.routing import UNATTENDED_HEADER, StaffPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router()

MAX_LINKED_WRITES = 10

OVERVIEW: dict[Queue, Paging] = {
    "alerts": Paging(limit=50),
    "review": Paging(limit=20),
    "deteriorated": Paging(limit=20),
    "stalled": Paging(limit=10),
    "all": Paging(limit=10),
}
OVERVIEW_TASKS: dict[Task, Paging] = {"missed": Paging(limit=10), "send_link": Paging(limit=10)}


@router.get("/worklist")
async def show_worklist(request: Request, context: StaffPage) -> Response:
    return await _render_queues(request, context, OVERVIEW, OVERVIEW_TASKS)


@router.get("/worklist/{queue}")
async def show_queue(
    request: Request, context: StaffPage, queue: Queue, paging: PagingQuery
) -> Response:
    return await _render_queues(request, context, {queue: paging}, {})


@router.get("/worklist/assessments/{task}")
async def show_tasks(
    request: Request, context: StaffPage, task: Task, paging: PagingQuery
) -> Response:
    return await _render_queues(request, context, {}, {task: paging})


@router.post("/sessions/{session_id}/deterioration")
async def acknowledge_deterioration(
    request: Request, context: StaffPage, session_id: Name
) -> Response:
    await context.write(mark_deterioration_seen, session_id)
    return redirect_to(request, "/worklist", "The deterioration is marked as seen.")


async def _render_queues(
    request: Request,
    context: Context,
    paging_by_queue: dict[Queue, Paging],
    paging_by_task: dict[Task, Paging],
) -> Response:
    shown_version = request.headers.get(UNATTENDED_HEADER)
    values = await context.read(_load_worklist, paging_by_queue, paging_by_task, shown_version)
    return render_page(request, "clinic/worklist.html", **values)


def _load_worklist(
    tx: Transaction,
    paging_by_queue: dict[Queue, Paging],
    paging_by_task: dict[Task, Paging],
    shown_version: str | None,
) -> dict[str, Any]:
    """Return the template's values, and audit the access unless the page shows them already."""
    queues = list_queues(tx, paging_by_queue)
    tasks = {task: list_tasks(tx, task, paging) for task, paging in paging_by_task.items()}
    pages: list[BaseModel] = [*queues.values(), *tasks.values()]
    version = compute_digest("".join(page.model_dump_json() for page in pages))
    if version != shown_version:  # otherwise automatic refreshes would fill the audit log
        record_listing(tx, [session for page in queues.values() for session in page.items])
        if schedule_ids := {each.schedule_id for page in tasks.values() for each in page.items}:
            record_audit_entries(tx, "schedule.read", schedule_ids)
    return {
        "queues": queues,
        "tasks": tasks,
        "version": version,
        "delivery_problems": list_delivery_problems(tx),
        "ehr_backlog": get_backlog(tx, EHR_CHANNEL, MAX_LINKED_WRITES),
        "flags": list_active_flags(tx),
    }
