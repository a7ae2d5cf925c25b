"""Static files. A page's URL of one has a digest of its content, so browsers can keep it."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import Request, Response
from starlette.staticfiles import StaticFiles

from askless.web.routing import create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/static")

_STATIC_FILES = StaticFiles()
_STATIC_FILES.all_directories = [
    Path(__file__).parent / path for path in ("static", "console/static")
]


@router.get("/{name}")
async def get_asset(request: Request, name: Name) -> Response:
    response = await _STATIC_FILES.get_response(name, request.scope)
    # During an upgrade, a replica can be asked for another release's file.
    is_current = request.query_params.get("version") == _compute_version(name)
    response.headers["Cache-Control"] = "max-age=31536000, immutable" if is_current else "no-cache"
    return response


def get_asset_url(name: str) -> str:
    return f"/static/{name}?version={_compute_version(name)}"


@cache
def _compute_version(name: str) -> str:
    path, _ = _STATIC_FILES.lookup_path(name)
    return sha256(Path(path).read_bytes()).hexdigest()[:12]
