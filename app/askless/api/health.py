"""Liveness and readiness probes. They need no key."""

from typing import Annotated

from fastapi import Request
from pydantic import Field

from askless.database.errors import DatabaseUnavailableError
from askless.http.declarations import declare_errors
from askless.http.routing import create_api_router, get_runtime

router = create_api_router("", "Health")

HealthStatus = Annotated[dict[str, str], Field(examples=[{"status": "ok"}])]


@router.get("/healthz")
async def check_health() -> HealthStatus:
    """Check that the process is serving."""
    return {"status": "ok"}


@router.get("/readyz")
@declare_errors(DatabaseUnavailableError)
async def check_readiness(request: Request) -> HealthStatus:
    """Check that the database accepts writes. The result can be a second old."""
    await get_runtime(request).write_probe.check_database()
    return {"status": "ok"}
