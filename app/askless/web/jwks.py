"""The public keys with which an EHR verifies this installation's client assertions."""

from fastapi import Depends, Request, Response
from fastapi.responses import JSONResponse

from askless.ehr.signing import JWKS_PATH, list_public_keys
from askless.web.routing import build_public_rate_limit, create_page_router, get_system_context

router = create_page_router()


@router.get(JWKS_PATH, dependencies=[Depends(build_public_rate_limit("pages"))])
async def get_key_set(request: Request) -> Response:
    return JSONResponse({"keys": await get_system_context(request).read(list_public_keys)})
