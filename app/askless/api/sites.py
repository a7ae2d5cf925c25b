"""The REST routes of sites."""

from askless.database.errors import NameConflictError
from askless.database.paging import Page
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.declarations import declare_errors
from askless.http.path_parameters import AnySiteName, SiteName
from askless.http.routing import Admin, PagingQuery, create_api_router
from askless.sites import service
from askless.sites.schemas import SiteRename, SiteRequest, SiteView

router = create_api_router("/v1/sites", "Sites")


@router.get("")
async def list_sites(context: Admin, paging: PagingQuery) -> Page[SiteView]:
    return await context.read(service.list_sites, paging)


@router.get("/{site}")
async def get_site(context: Admin, site: SiteName) -> SiteView:
    return await context.read(service.get_site, site)


@router.put("/{site}", max_body_size=MAX_DOCUMENT_BYTES)
@declare_errors(NameConflictError)
async def save_site(context: Admin, site: AnySiteName, request: SiteRequest) -> SiteView:
    return await context.write(service.save_site, site, request)


@router.post("/{site}/rename")
@declare_errors(NameConflictError)
async def rename_site(context: Admin, site: SiteName, request: SiteRename) -> SiteView:
    """Set the `title` that the pages show. Requests, events and exports keep using `name`."""
    return await context.write(service.rename_site, site, request)
