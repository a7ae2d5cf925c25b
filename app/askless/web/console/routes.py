"""The administrator's console."""

from fastapi import Request, Response

from askless.web.console import (
    accounts,
    audit,
    calibrations,
    datasets,
    ehrs,
    erasure,
    exports,
    instrument_files,
    instruments,
    keys,
    mail,
    monitoring,
    parameter_files,
    publication,
    screeners,
    sign_on,
    sites,
    studies,
    translations,
    uploads,
    webhooks,
)
from askless.web.rendering import redirect_to
from askless.web.routing import AdminPage, create_page_router

router = create_page_router("/admin")
for module in (
    screeners,
    monitoring,
    instrument_files,
    instruments,
    translations,
    uploads,
    datasets,
    exports,
    parameter_files,
    calibrations,
    publication,
    studies,
    accounts,
    sign_on,
    audit,
    sites,
    keys,
    mail,
    webhooks,
    ehrs,
    erasure,
):
    router.include_router(module.router)


@router.get("")
async def redirect_to_screeners(request: Request, _context: AdminPage) -> Response:
    return redirect_to(request, "/admin/screeners")
