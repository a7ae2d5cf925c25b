"""Render an error as a page, for staff or for a patient."""

from urllib.parse import urlencode

from fastapi import Request, Response

from askless.http.errors import RouteNotFoundError
from askless.http.problems import Problem, get_patient_help
from askless.http.routing import get_runtime
from askless.languages.phrases import BUILTIN_LANGUAGES
from askless.languages.tags import match_language
from askless.languages.translator import Translator
from askless.sessions.errors import SessionNotFoundError, TabletLockedError
from askless.web import cookies
from askless.web.errors import LinkClosedError, LinkNeededError, SignedOutError
from askless.web.rendering import HELP_DISPLAY_SECONDS, AutoRedirect, redirect_to, render_page

_API_PREFIXES = ("v1", "fhir", "healthz", "readyz", "metrics")
_PATIENT_PREFIXES = ("p", "q", "stop")
_MESSAGE_KEY_BY_CODE = {
    TabletLockedError.code: "locked",
    LinkNeededError.code: "reopen",
    RouteNotFoundError.code: "reopen",
    LinkClosedError.code: "closed",
    SessionNotFoundError.code: "closed",
}
_TITLE_BY_STATUS = {
    403: "This is not allowed",
    404: "We could not find that",
    410: "This link no longer works",
    413: "That is too large",
    429: "Please wait a little",
    500: "Something went wrong",
    503: "Askless is unavailable just now",
}


def is_page_request(request: Request) -> bool:
    return _get_path_prefix(request) not in _API_PREFIXES


def render_error_page(request: Request, problem: Problem) -> Response:
    if _get_path_prefix(request) in _PATIENT_PREFIXES:
        return _render_patient_error(request, problem)
    if problem.code == SignedOutError.code:
        query = f"?{urlencode({'next': request.url.path})}" if request.method == "GET" else ""
        return redirect_to(request, f"/sign-in{query}")
    title = _TITLE_BY_STATUS.get(problem.status, "That did not work")
    return render_page(request, "error.html", problem.status, title=title, problem=problem)


def _render_patient_error(request: Request, problem: Problem) -> Response:
    """Render the error in every language, because the page must reveal nothing of the session."""
    prefix, patient_help = _get_path_prefix(request), get_patient_help(request)
    page_path = "/".join(request.url.path.split("/")[:3]) if prefix == "q" else ""
    is_shared_device = cookies.TABLET in request.cookies
    translators = {tag: Translator(tag) for tag in BUILTIN_LANGUAGES}
    translators |= {each.language: each for each in get_runtime(request).error_translators}
    language = match_language(patient_help.language if patient_help else "en", translators) or "en"
    auto_redirect = None
    if patient_help and is_shared_device:
        auto_redirect = AutoRedirect(HELP_DISPLAY_SECONDS, page_path)
    response = render_page(
        request,
        "patient/error.html",
        problem.status,
        message_key=_MESSAGE_KEY_BY_CODE.get(problem.code, "error"),
        translators=translators.values(),
        page_path=page_path,
        is_shared_device=is_shared_device,
        translator=translators[language],
        patient_help=patient_help,
        auto_redirect=auto_redirect,
    )
    if auto_redirect:
        response.headers["Refresh"] = auto_redirect.header
    return response


def _get_path_prefix(request: Request) -> str:
    return request.url.path.removeprefix("/").partition("/")[0]
