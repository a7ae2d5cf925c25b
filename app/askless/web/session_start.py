"""Pages that start a session and hand it over to the patient."""

from dataclasses import dataclass
from typing import Annotated, Literal

import fastapi
import segno
from fastapi import Request, Response

from askless.auth.accounts.service import list_sites_with_clinicians
from askless.context import Context
from askless.database.transaction import Transaction
from askless.ehr.launches import Launch
from askless.http.routing import get_public_url
from askless.languages.tags import format_language
from askless.screeners.service import list_screener_instruments, list_screener_languages
from askless.sessions import lifecycle
from askless.sessions.models import Provenance
from askless.sessions.schemas import MAX_SERIES_LENGTH, Handover, SessionRequest, StartedSession
from askless.sites.service import list_site_names
from askless.web.forms.form import Form, build_field_error
from askless.web.forms.state import write_once
from askless.web.launch_state import get_current_launch, parse_subject_form
from askless.web.patient_access import open_questionnaire
from askless.web.rendering import render_form, render_page
from askless.web.routing import LaunchablePage, create_page_router
from askless_engines.data.instrument import Instrument, Name, localize_text

router = create_page_router()

Device = Annotated[Literal["here", "tablet", "link"], fastapi.Form()]


@dataclass(frozen=True, slots=True)
class StartOptions:
    """The choices on the start form."""

    screener_titles: dict[str, str]
    languages: dict[str, list[str]]  # by screener
    language_names: dict[str, str]
    sites: list[str]
    sites_with_clinicians: set[str]
    default_site: str | None  # None if the site must be chosen


@router.get("/start")
async def show_start_form(
    request: Request, context: LaunchablePage, screener: str = ""
) -> Response:
    return await _render_start_form(request, context, Form(data={"screener0": [screener]}))


@router.post("/start")
async def start_sessions(request: Request, context: LaunchablePage, device: Device) -> Response:
    form, base_url = Form(data=await parse_subject_form(request)), get_public_url(request)
    if "refresh" in form.data:
        return await _render_start_form(request, context, form)
    provenance = _build_provenance(get_current_launch(request))
    with form.capture_errors():
        options = await context.read(get_start_options)
        site = form.get_text("site").strip() or options.default_site
        requests = _build_session_requests(form, site, tablet=device != "link")
        _validate_language(form, options)
        started = await write_once(
            request, context, lifecycle.start_series, requests, base_url, provenance
        )
    if form.errors:
        return await _render_start_form(request, context, form)
    return await render_handover(request, context, started, device)


@router.post("/sessions/{session_id}/handover")
async def hand_over_session(
    request: Request, context: LaunchablePage, session_id: Name, device: Device
) -> Response:
    handover, base_url = Handover(tablet=device != "link"), get_public_url(request)
    started = await write_once(
        request, context, lifecycle.hand_over_session, session_id, handover, base_url
    )
    return await render_handover(request, context, started, device)


def get_start_options(tx: Transaction) -> StartOptions:
    """Return the caller's options. A site whose alerts no clinician sees is never the default."""
    instruments, caller = list_screener_instruments(tx), tx.caller
    sites = list_site_names(tx) if caller.role == "admin" else [caller.site]
    staffed_sites = list_sites_with_clinicians(tx)
    languages = {name: list_screener_languages(tx, [name]) for name in instruments}
    tags = sorted(set[str]().union(*languages.values()), key=lambda tag: (tag != "en", tag))
    return StartOptions(
        screener_titles={
            name: _format_title(name, instrument) for name, instrument in instruments.items()
        },
        languages=languages,
        language_names={tag: format_language(tag) for tag in tags},
        sites=sites,
        sites_with_clinicians=staffed_sites,
        default_site=caller.site if len(sites) == 1 or caller.site in staffed_sites else None,
    )


def _format_title(screener: str, instrument: Instrument) -> str:
    """Return the title, with the screener's name if it differs: screeners can share a title."""
    title = localize_text(instrument.title)
    return title if screener == instrument.id else f"{screener}: {title}"


def _list_common_languages(form: Form, options: StartOptions) -> list[str]:
    """List the languages that all the chosen screeners have. The default is the first screener."""
    names = (form.get_text(f"screener{index}") for index in range(MAX_SERIES_LENGTH))
    chosen = [options.languages[name] for name in names if name in options.languages]
    chosen = chosen or list(options.languages.values())[:1]
    return [tag for tag in options.language_names if all(tag in tags for tags in chosen)]


def _validate_language(form: Form, options: StartOptions) -> None:
    language, offered = form.get_text("language"), _list_common_languages(form, options)
    if options.languages and not offered:
        message = "These screeners have no language in common. Start them separately."
        raise build_field_error({"language": message})
    if language and language not in offered:
        message = f"Not every question exists in {format_language(language)}. Choose a language."
        raise build_field_error({"language": message})


def _build_session_requests(form: Form, site: str | None, *, tablet: bool) -> list[SessionRequest]:
    field_names = (f"screener{index}" for index in range(MAX_SERIES_LENGTH))
    # Blank fields are omitted, so that the model's defaults apply.
    fields = {name: form.get_text(name) for name in form.data if form.get_text(name).strip()}
    screeners = dict.fromkeys(fields[name] for name in field_names if name in fields)
    if not screeners or "subject" not in fields:
        raise build_field_error({"subject": "Name the subject and choose a screener."})
    if site is None:
        raise build_field_error({"site": "Choose the site whose clinicians see this session."})
    shared = {
        name: fields[name] for name in ("subject", "subject_system", "language") if name in fields
    }
    full_form = "full_form" in fields
    return [
        SessionRequest(screener=name, site=site, tablet=tablet, full_form=full_form, **shared)
        for name in screeners
    ]


def _build_provenance(launch: Launch | None) -> Provenance | None:
    """Return the encounter and the performer that write-back reports."""
    if launch is None:
        return None
    provenance = Provenance(author={"reference": launch.practitioner})
    if launch.encounter:
        provenance["encounter"] = {"reference": launch.encounter}
    return provenance


async def _render_start_form(request: Request, context: Context, form: Form) -> Response:
    options = await context.read(get_start_options)
    slot_count = min(MAX_SERIES_LENGTH, len(options.screener_titles))
    return render_form(
        request,
        "clinic/start.html",
        form,
        options=options,
        slot_count=slot_count,
        offered_languages={
            tag: options.language_names[tag] for tag in _list_common_languages(form, options)
        },
    )


async def render_handover(
    request: Request, context: Context, started: StartedSession, device: str
) -> Response:
    context.runtime.authenticator.clear_cache()
    if device == "here" and not get_current_launch(request):
        return await open_questionnaire(request, started.token)
    qr_code = segno.make(started.url, error="m").svg_data_uri(omitsize=True, light="#fff")
    return render_page(
        request, "clinic/handover.html", session=started, device=device, qr_code=qr_code
    )
