"""The router that includes every page but the patient's, which `server/routers.py` puts first."""

from askless.web import (
    assets,
    jwks,
    launch,
    outcomes,
    results,
    schedules,
    session_start,
    sign_in,
    sign_on,
    subjects,
    unsubscribe,
    worklist,
)
from askless.web.console import routes as console
from askless.web.routing import create_page_router

router = create_page_router()
for module in (
    assets,
    sign_in,
    sign_on,
    launch,
    session_start,
    worklist,
    subjects,
    schedules,
    unsubscribe,
    outcomes,
    results,
    jwks,
    console,
):
    router.include_router(module.router)
