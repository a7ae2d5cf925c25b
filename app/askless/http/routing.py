"""Routers, and the guards that authorize each route's callers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.openapi.models import HTTPBearer
from fastapi.routing import APIRoute
from fastapi.security.base import SecurityBase

from askless.auth.errors import ForbiddenError
from askless.context import Context, Runtime
from askless.core.caller import Caller, Role
from askless.database.paging import Paging
from askless.http.alert_recovery import recover_alerts
from askless.http.bodies import JsonRequest
from askless.http.errors import UnauthenticatedError

_CONTEXT_SCOPE_KEY = "askless.context"


def get_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


def get_public_url(request: Request) -> str:
    """Return the service's base URL for users, with no trailing slash."""
    return str(get_runtime(request).settings.public_url or request.base_url).rstrip("/")


def get_client_address(request: Request) -> str:
    """Return the peer's address, or the one in `X-Forwarded-For` if uvicorn trusts the peer."""
    client = request.scope.get("client")
    return client[0] if client else ""


def set_identified_caller(request: Request, caller: Caller | None) -> None:
    request.state.identified_caller = caller


def get_identified_caller(request: Request) -> Caller | None:
    """Return the owner of the request's credential, even if the guard then denied access."""
    return getattr(request.state, "identified_caller", None)


class Guard(ABC):
    """A dependency that `GuardedRoute` checks before it reads the request's body."""

    roles: tuple[Role, ...]

    @abstractmethod
    async def authorize_request(self, request: Request) -> Context: ...

    async def __call__(self, request: Request) -> Any:
        return request.scope[_CONTEXT_SCOPE_KEY]


class BearerGuard(Guard, SecurityBase):
    model = HTTPBearer(description="A key, or a session's token.")
    scheme_name = "bearer"

    def __init__(self, *roles: Role) -> None:
        self.roles = roles

    async def authorize_request(self, request: Request) -> Context:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        runtime = get_runtime(request)
        caller = await runtime.authenticator.find_caller(
            secret.strip() if scheme.lower() == "bearer" else "", get_client_address(request)
        )
        set_identified_caller(request, caller)
        if caller is None or caller.is_retired:
            runtime.rate_limiter.count_unauthenticated_request(get_client_address(request))
            detail = "Send a valid key or token as `Authorization: Bearer KEY`."
            raise UnauthenticatedError(detail)
        if caller.role not in self.roles:
            roles = " or ".join(self.roles)
            raise ForbiddenError(f"This needs the role {roles}, but the caller's is {caller.role}.")
        return Context(runtime, caller)


class GuardedRoute(APIRoute):
    """A route that authorizes before reading the body. FastAPI runs dependencies only after it."""

    @cached_property
    def guard(self) -> Guard | None:
        calls = (dependency.call for dependency in self.dependant.dependencies)
        return next((call for call in calls if isinstance(call, Guard)), None)

    async def authorize_request(self, request: Request) -> Context:
        assert self.guard
        context = await self.guard.authorize_request(request)
        context.runtime.rate_limiter.count_request(context.caller)
        return context

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.guard is None:
            return handle

        async def handle_with_guard(request: Request) -> Response:
            request = JsonRequest(request.scope, request.receive)
            try:
                request.scope[_CONTEXT_SCOPE_KEY] = await self.authorize_request(request)
                return await handle(request)
            except Exception as error:
                await recover_alerts(request, self.endpoint, error)
                raise

        return handle_with_guard


def create_api_router(prefix: str, tag: str) -> APIRouter:
    """Create a router whose function names are operation ids, which generated clients use."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=GuardedRoute,
        generate_unique_id_function=lambda route: route.name,
    )


Admin = Annotated[Context, Depends(BearerGuard("admin"))]
Staff = Annotated[Context, Depends(BearerGuard("admin", "clinic"))]
StaffOrPatient = Annotated[Context, Depends(BearerGuard("admin", "clinic", "patient"))]
PagingQuery = Annotated[Paging, Query()]
