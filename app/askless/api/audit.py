"""The REST routes of the audit log."""

from typing import Annotated

from fastapi import Query

from askless.audit import service
from askless.audit.schemas import AuditEntry, AuditFilter
from askless.database.paging import Page
from askless.http.routing import Admin, create_api_router

router = create_api_router("/v1/audit", "Audit")


@router.get("")
async def search_audit_log(
    context: Admin, filters: Annotated[AuditFilter, Query()]
) -> Page[AuditEntry]:
    """Search the audit log, newest first. The database rejects any change to an entry."""
    return await context.read(service.search_audit_log, filters)
