"""Render templates and redirects, with the headers that keep a page private."""

import asyncio
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from askless.auth.accounts.schemas import MIN_PASSWORD_LENGTH
from askless.core.clock import generate_id
from askless.http.routing import get_runtime
from askless.languages.tags import format_language, get_native_name
from askless.monitoring.flags import describe_exceeded_bound
from askless.sessions import wording
from askless.tabular.formatting import format_count
from askless.tabular.text import cell_to_text
from askless.web import cookies, labels
from askless.web.assets import get_asset_url
from askless.web.forms.form import Form
from askless.web.launch_state import add_launch_id, get_current_launch
from askless_engines.data.instrument import localize_text
from askless_engines.registry import get_capabilities
from askless_engines.report.formatting import format_cell, format_magnitude
from askless_engines.runtime.targets import describe_targets

WEB_DIRECTORY = Path(__file__).parent
_CONTENT_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors {}"
)
PAGE_HEADERS = {
    "Content-Security-Policy": _CONTENT_POLICY.format("'none'"),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Cross-Origin-Opener-Policy": "same-origin",
}


# Long enough to read the help text on a shared device, but cleared before the next patient.
HELP_DISPLAY_SECONDS = 120


class AutoRedirect(NamedTuple):
    """A redirect that a shared device follows after `seconds` without input."""

    seconds: int
    url: str

    @property
    def header(self) -> str:
        return f"{self.seconds}; url={self.url}"


def _format_time(time: datetime) -> Markup:
    """Return a <time> element in UTC, which staff.js converts to the browser's time zone."""
    text = f"{time.day} {time:%b %Y, %H:%M} UTC"
    return Markup('<time datetime="%s">%s</time>') % (time.isoformat("T", "seconds"), text)


templates = Environment(
    loader=FileSystemLoader([WEB_DIRECTORY / "templates", WEB_DIRECTORY / "console" / "templates"]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    "cell_to_text": cell_to_text,
    "describe_cutoffs": wording.describe_cutoffs,
    "describe_estimate": wording.describe_estimate,
    "describe_exceeded_bound": describe_exceeded_bound,
    "describe_targets": describe_targets,
    "explain_target": wording.explain_target,
    "format_calibration_name": labels.format_calibration_name,
    "format_cell": format_cell,
    "format_count": format_count,
    "format_day": lambda day: f"{day.day} {day:%b %Y}",
    "format_label": labels.format_label,
    "format_language": format_language,
    "format_magnitude": format_magnitude,
    "format_message": labels.format_message,
    "format_options": labels.format_options,
    "format_result": wording.format_result,
    "format_score": wording.format_score,
    "format_stopping_rule": labels.format_stopping_rule,
    "format_study_title": labels.format_study_title,
    "format_time": _format_time,
    "get_capabilities": get_capabilities,
    "get_native_name": get_native_name,
    "get_estimate_label": wording.get_estimate_label,
    "list_score_facts": wording.list_score_facts,
    "localize_text": localize_text,
    "select_estimate": wording.select_estimate,
    "summarize_score": wording.summarize_score,
}
templates.globals |= {
    "MIN_PASSWORD_LENGTH": MIN_PASSWORD_LENGTH,
    "RESULT_LABELS": wording.RESULT_LABELS,
    "REVIEW_REASON_TEXTS": wording.REVIEW_REASON_TEXTS,
    "ROLE_LABELS": labels.ROLE_LABELS,
    "generate_form_id": generate_id,
    "get_asset_url": get_asset_url,
    "zip": zip,
}


def render_page(request: Request, template: str, /, status: int = 200, **values: Any) -> Response:
    """Render `template`. A `flash` in `values` overrides the one that a redirect stored."""
    cookie_flash = cookies.get_cookie(request, cookies.FLASH)
    values.setdefault("flash", unquote(cookie_flash) or None)
    site_titles = getattr(request.state, "site_titles", {})
    page = templates.get_template(template).render(
        request=request,
        settings=get_runtime(request).settings,
        user=getattr(request.state, "user", None),
        csrf=getattr(request.state, "csrf", ""),
        get_site_title=lambda name: site_titles.get(name, name),
        launch=get_current_launch(request),
        add_launch_id=partial(add_launch_id, request),
        is_framed=cookies.is_framed(request),
        **values,
    )
    response = HTMLResponse(page, status, _build_headers(request))
    # A script's fetch displays nothing, so only a document request consumes the flash message.
    destination = request.headers.get("sec-fetch-dest", "document")
    if cookie_flash and destination in ("document", "iframe", "frame"):
        cookies.delete_cookie(request, response, cookies.FLASH)
    return response


def render_form(request: Request, template: str, form: Form, /, **values: Any) -> Response:
    """Render a page that contains `form`, with the HTTP status of its errors."""
    return render_page(request, template, form.status, form=form, **values)


async def render_page_in_thread(
    request: Request, template: str, /, status: int, **values: Any
) -> Response:
    """Render a page with thousands of controls without blocking the event loop."""
    return await asyncio.to_thread(render_page, request, template, status, **values)


def redirect_to(request: Request, path: str, flash: str | None = None) -> Response:
    """Redirect to `path`, which shows `flash` once. A cookie stores it, so omit patient data."""
    response = RedirectResponse(path, 303, _build_headers(request))
    if flash:
        cookies.set_cookie(request, response, cookies.FLASH, quote(flash), max_age=60)
    return response


def _build_headers(request: Request) -> dict[str, str]:
    if origins := getattr(request.state, "frame_origins", ()):
        policy = _CONTENT_POLICY.format(" ".join(sorted(origins)))
        return PAGE_HEADERS | {"Content-Security-Policy": policy}
    return PAGE_HEADERS
