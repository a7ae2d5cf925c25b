"""The application factory, which assembles the routers, middleware and error handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from askless.context import Runtime
from askless.core.settings import Settings
from askless.http.bodies import DEFAULT_BODY_BYTES, BodyLimitErrorMiddleware
from askless.http.problems import register_error_handlers
from askless.http.request_logging import RequestLoggingMiddleware
from askless.server.openapi import register_api_reference
from askless.server.routers import ROUTERS, handle_unknown_route, render_problem


class Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """Wrap FastAPI's middleware in ours, which must also see its error responses."""
        inner_app = BodyLimitErrorMiddleware(super().build_middleware_stack(), render_problem)
        origins = self.state.runtime.settings.cors_origins
        return RequestLoggingMiddleware(
            _allow_origins(inner_app, origins) if origins else inner_app
        )


def _allow_origins(app: ASGIApp, origins: tuple[str, ...]) -> ASGIApp:
    """Add CORS without credentials: a front-end sends a token, and never the pages' cookies."""
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "POST", "PUT", "DELETE"),
        allow_headers=("*",),  # client libraries add their own, such as `X-Medplum`
        expose_headers=("Link", "Location", "Retry-After", "WWW-Authenticate", "X-Request-Id"),
    )


def create_app(settings: Settings) -> FastAPI:
    """Create the application. `open_database` must have initialized the database."""
    app = Application(
        title="Askless",
        version=version("askless"),
        lifespan=_manage_lifespan,
        max_body_size=DEFAULT_BODY_BYTES,
        openapi_url=None,  # `register_api_reference` serves it, under a rate limit
        # FastAPI's own telemetry can record what requests contain.
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
    app.state.runtime = Runtime(settings)
    for router in ROUTERS:
        app.include_router(router)
    register_api_reference(app)
    register_error_handlers(app, render_problem)
    for status in (404, 405):
        app.add_exception_handler(status, handle_unknown_route)
    return app


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    await app.state.runtime.close()
