"""The API reference: Swagger UI, with nothing loaded from or sent to another host."""

import orjson
from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from askless.web.rendering import PAGE_HEADERS
from askless.web.routing import build_public_rate_limit, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router()
router.dependencies.append(Depends(build_public_rate_limit("api_reference")))

_SWAGGER_FILES = StaticFiles(packages=[("fastapi_swagger", "resources")])
_PAGE_HTML = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>API reference - Askless</title>
<link rel="icon" href="/static/icon.svg">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<main id="reference"></main>
<script src="/docs/swagger-ui-bundle.js"></script>
<script src="/docs/start.js"></script>
</html>
"""
# The validator badge would send the service's URL to another host. A key is never persisted.
_START_SCRIPT = """\
SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  validatorUrl: null,
  persistAuthorization: false,
  deepLinking: true,
  displayOperationId: true,
  defaultModelsExpandDepth: 0,
});
"""


@router.get("/openapi.json")
async def get_openapi_document(request: Request) -> Response:
    return Response(orjson.dumps(request.app.openapi()), media_type="application/json")


@router.get("/docs")
async def show_api_reference() -> Response:
    return HTMLResponse(_PAGE_HTML, headers=PAGE_HEADERS)


@router.get("/docs/{name}")
async def get_api_reference_asset(request: Request, name: Name) -> Response:
    if name == "start.js":
        response = Response(_START_SCRIPT, media_type="text/javascript")
    else:
        response = await _SWAGGER_FILES.get_response(name, request.scope)
    response.headers.update({"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"})
    return response
