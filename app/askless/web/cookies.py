"""The pages' cookies, all of which are HttpOnly."""

from fastapi import Request, Response

from askless.http.routing import get_public_url

SIGN_IN = "askless_sign_in"
CSRF_SECRET = "askless_visitor"  # for a browser that is not signed in
PATIENT = "askless_patient"
TABLET = "askless_tablet"  # the last tablet token opened here, which marks a shared device
LAST_LINK = "askless_last_link"  # the handle of the last patient link opened here
SIGNED_OUT = "askless_signed_out"  # the last user signed out here
FLOW_PREFIX = "askless_flow_"  # ties one code flow to its browser
FLASH = "askless_notice"  # a message for the next page
PROBE = "askless_probe"  # shows that a frame can keep cookies

# A script's request from a frame sends it, because its `Sec-Fetch-Dest` does not say so.
FRAMED_HEADER = "askless-framed"
# A frame has its own, partitioned copy of these. A patient's cookies are never sent to one.
_FRAMED_NAMES = (SIGN_IN, FLOW_PREFIX, FLASH, PROBE)


def is_framed(request: Request) -> bool:
    headers = request.headers
    return headers.get("sec-fetch-dest") in ("iframe", "frame") or FRAMED_HEADER in headers


def get_cookie(request: Request, name: str) -> str:
    return request.cookies.get(_get_framed_name(request, name) or name, "")


def set_cookie(
    request: Request,
    response: Response,
    name: str,
    value: str,
    *,
    path: str = "/",
    max_age: int | None = None,
) -> None:
    if framed_name := _get_framed_name(request, name):
        # Starlette supports `Partitioned` only from Python 3.14.
        cookie = Response()
        cookie.set_cookie(
            framed_name, value, max_age, path=path, secure=True, httponly=True, samesite="none"
        )
        response.headers.append("Set-Cookie", f"{cookie.headers['set-cookie']}; Partitioned")
        return
    secure = get_public_url(request).startswith("https:")
    response.set_cookie(
        name, value, max_age, path=path, secure=secure, httponly=True, samesite="lax"
    )


def delete_cookie(request: Request, response: Response, name: str) -> None:
    set_cookie(request, response, name, "", max_age=0)


def _get_framed_name(request: Request, name: str) -> str | None:
    return f"{name}_framed" if name.startswith(_FRAMED_NAMES) and is_framed(request) else None
