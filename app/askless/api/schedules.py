"""The REST routes of schedules."""

from typing import Annotated

from fastapi import Header, Query

from askless.database.paging import Page
from askless.http.declarations import declare_errors
from askless.http.path_parameters import ScheduleId
from askless.http.routing import Staff, create_api_router
from askless.schedules import service
from askless.schedules.errors import ScheduleOverError
from askless.schedules.schemas import Schedule, ScheduleFilter, ScheduleRequest
from askless.screeners.errors import ScreenerNotFoundError, ScreenerRetiredError
from askless.sessions.errors import IdempotencyKeyReusedError
from askless.sites.errors import SiteNotFoundError

router = create_api_router("/v1/schedules", "Follow-up")


@router.post("", status_code=201)
@declare_errors(
    ScreenerNotFoundError, ScreenerRetiredError, SiteNotFoundError, IdempotencyKeyReusedError
)
async def create_schedule(
    context: Staff,
    request: ScheduleRequest,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Schedule:
    """Enrol a subject. A retry with the same `Idempotency-Key` returns the same schedule."""
    return await context.write(service.create_schedule, request, idempotency_key)


@router.get("")
async def list_schedules(
    context: Staff, filters: Annotated[ScheduleFilter, Query()]
) -> Page[Schedule]:
    return await context.read(service.list_schedules, filters)


@router.get("/{schedule_id}")
async def get_schedule(context: Staff, schedule_id: ScheduleId) -> Schedule:
    return await context.read(service.get_schedule, schedule_id)


@router.delete("/{schedule_id}", status_code=204)
async def end_schedule(context: Staff, schedule_id: ScheduleId) -> None:
    """End a schedule. It stays readable, and so do its sessions."""
    await context.write(service.end_schedule, schedule_id)


@router.post("/{schedule_id}/pause")
@declare_errors(ScheduleOverError)
async def pause_schedule(context: Staff, schedule_id: ScheduleId) -> Schedule:
    """Start and send nothing until it is resumed. Windows that close meanwhile are cancelled."""
    return await context.write(service.set_paused, schedule_id, True)


@router.post("/{schedule_id}/resume")
@declare_errors(ScheduleOverError)
async def resume_schedule(context: Staff, schedule_id: ScheduleId) -> Schedule:
    return await context.write(service.set_paused, schedule_id, False)
