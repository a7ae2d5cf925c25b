"""Starting sessions, handing them to their patient, and expiring idle ones."""

import random
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.auth.tokens import issue_token, retire_session_tokens
from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.wording import select_wording
from askless.core.clock import generate_id, get_current_time
from askless.core.secrets import compute_digest
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.screeners.service import (
    get_screener_row,
    require_active_screener,
    select_screener_language,
)
from askless.sessions.deterioration import update_deterioration
from askless.sessions.errors import (
    IdempotencyKeyReusedError,
    ReturnUrlNotAllowedError,
    SessionErasedError,
    SessionNotFoundError,
    SessionOverError,
)
from askless.sessions.models import Provenance, Session
from askless.sessions.schemas import Handover, SessionRequest, StartedSession
from askless.sessions.storage import (
    build_access_filter,
    compute_expiry_time,
    enqueue_write_back,
    extend_expiry,
    find_session,
    list_series,
    open_session,
    save_session,
    select_unfinished,
)
from askless.sessions.subjects import compute_search_key, resolve_site
from askless.sessions.tables import sessions
from askless.sessions.views import build_staff_view
from askless.sessions.visits import get_visit_time
from askless.sites.service import is_return_url_allowed

EXPIRY_BATCH_SIZE = 500
KEY_REUSED_DETAIL = "The idempotency key was sent with a different request. Send a new key."


def start_session(
    tx: Transaction, request: SessionRequest, base_url: str, idempotency_key: str | None = None
) -> StartedSession:
    """Start a request's sessions and issue a token. A retry gets them with a further token."""
    series = create_series(tx, request.split_by_screener(), idempotency_key)
    return _issue_link(tx, (select_unfinished(series) or series)[0], request, base_url)


def start_series(
    tx: Transaction,
    requests: Sequence[SessionRequest],
    base_url: str,
    provenance: Provenance | None = None,
) -> StartedSession:
    """Start a session for each request, in order, with one token for all of them."""
    series = create_series(tx, requests)
    if provenance:
        for session in series:
            set_provenance(tx, session, provenance, None)
    return hand_over_session(tx, series[0].id, requests[0], base_url)


def create_series(
    tx: Transaction, requests: Sequence[SessionRequest], idempotency_key: str | None = None
) -> list[Session]:
    """Insert sessions that share a link, or find those that `idempotency_key` started."""
    names = [request.screener for request in requests]
    language = select_screener_language(tx, names, requests[0].language) if names[1:] else None
    first, is_new = create_session(
        tx, requests[0], idempotency_key=idempotency_key, language=language
    )
    if not is_new:
        series = list_series(tx, first)
        if [session.screener for session in series] != names:
            raise IdempotencyKeyReusedError(KEY_REUSED_DETAIL)
        return series
    series = [
        first,
        *(create_session(tx, request, language=language)[0] for request in requests[1:]),
    ]
    if len(series) > 1:
        for index, session in enumerate(series):
            session.in_series, session.follows = True, series[index - 1].id if index else None
            save_session(tx, session, "in_series", "follows")
    return series


def create_session(
    tx: Transaction,
    request: SessionRequest,
    *,
    idempotency_key: str | None = None,
    calibration_id: str | None = None,
    language: str | None = None,
) -> tuple[Session, bool]:
    """Insert a session, or find the one that `idempotency_key` started, and say if it is new.

    `calibration_id` is for answers that were collected elsewhere. Such a session is never drawn
    for the full form, since its items were already chosen, and a retired screener accepts it.

    `language` is the one shown, if a series or another system has already determined it.
    """
    screener = get_screener_row(tx, request.screener)
    is_drawn = calibration_id is None and random.random() < screener.full_form_share
    full_form = request.full_form or is_drawn
    calibration = get_loaded_calibration(tx, calibration_id or screener.calibration_id)
    wording = select_wording(tx, calibration, language or request.language)
    language, started_at = language or wording.language, get_current_time()
    session = Session(
        id=generate_id(),
        site=resolve_site(tx, request.site),
        screener=request.screener,
        calibration_id=calibration.id,
        subject=request.subject,
        subject_system=request.subject_system,
        search_key=request.subject and compute_search_key(request.subject),
        language=language,
        requested_language=None if request.language == language else request.language,
        translation_id=wording.translation_id,
        full_form=full_form,
        full_form_requested=request.full_form,
        return_url=str(request.return_url) if request.return_url else None,
        first_step=calibration.compute_step({}, full_form=full_form),
        idempotency_digest=compute_digest(idempotency_key) if idempotency_key else None,
        created_at=started_at,
        active_at=started_at,
        expires_at=compute_expiry_time(tx),
    )
    if session.return_url and not is_return_url_allowed(tx, session.site, session.return_url):
        detail = f"Add the origin of `return_url` to `return_origins` of site {session.site!r}."
        raise ReturnUrlNotAllowedError(detail)
    values = {column.key: getattr(session, column.key) for column in sessions.c}
    if not tx.insert_if_absent(sessions, **values):
        return _open_retried_session(tx, session), False
    if calibration_id is None:
        require_active_screener(screener)  # after the insert, so that a retry finds its session
    record_audit_entry(tx, "session.start", session.id)
    return session, True


def convert_to_full_form(tx: Transaction, session: Session) -> None:
    """Make a session in progress ask every item, so that it is judged on all its answers."""
    calibration = get_loaded_calibration(tx, session.calibration_id)
    session.full_form, session.first_step = True, calibration.compute_step({}, full_form=True)
    save_session(tx, session, "full_form", "first_step")


def set_provenance(
    tx: Transaction, session: Session, provenance: Provenance, authored_at: datetime | None
) -> None:
    """Record where and when a session's answers were collected, if that was elsewhere."""
    previous_time = get_visit_time(session)
    session.provenance, session.authored_at = provenance, authored_at
    save_session(tx, session, "provenance", "authored_at")
    enqueue_write_back(tx, session)
    if session.status == "completed" and get_visit_time(session) != previous_time:
        update_deterioration(tx, session, since=min(previous_time, get_visit_time(session)))


def hand_over_session(
    tx: Transaction, session_id: str, handover: Handover, base_url: str
) -> StartedSession:
    """Issue a token for the first unfinished session of a series, and retire all earlier ones."""
    series = open_series(tx, session_id)
    unfinished = select_unfinished(series)
    if not unfinished:
        raise SessionOverError("This session is over. Start a new one.")
    retire_session_tokens(tx, [session.id for session in series])
    extend_expiry(tx, unfinished)
    record_audit_entry(tx, "session.hand_over", unfinished[0].id)
    return _issue_link(tx, unfinished[0], handover, base_url)


def issue_additional_link(
    tx: Transaction, session_ids: Sequence[str], base_url: str
) -> StartedSession | None:
    """Issue a token for the first unfinished of `session_ids`, if any. Earlier ones stay valid."""
    for session_id in session_ids:
        with suppress(SessionNotFoundError):  # retention has erased it
            if (session := open_session(tx, session_id)).status == "in_progress":
                record_audit_entry(tx, "session.hand_over", session.id)
                return _issue_link(tx, session, Handover(), base_url)
    return None


def set_deadline(tx: Transaction, series: Sequence[Session], deadline: datetime) -> None:
    """Make sessions expire at `deadline`. Activity can postpone that, but never advance it."""
    for session in series:
        session.open_until = session.expires_at = deadline
        save_session(tx, session, "open_until", "expires_at")


def open_series(tx: Transaction, session_id: str) -> list[Session]:
    """Lock a session's series from first to last, as an answer does, so that neither deadlocks."""
    session = find_session(tx, sessions.c.id == session_id, build_access_filter(tx.caller))
    if session is None:
        raise SessionNotFoundError(session_id)
    return [open_session(tx, each.id) for each in list_series(tx, session)]


def expire_idle_sessions(database: Database) -> None:
    """Expire the sessions that are due, so that they reach the worklist without being opened."""
    is_due = (sessions.c.status == "in_progress") & (sessions.c.expires_at <= get_current_time())
    query = select(sessions.c.id).where(is_due).limit(EXPIRY_BATCH_SIZE)
    with database.begin_read() as tx:
        session_ids = tx.execute(query).scalars().all()
    for session_id in session_ids:
        with suppress(SessionNotFoundError), database.begin_write() as tx:  # erased meanwhile
            open_session(tx, session_id)


def _open_retried_session(tx: Transaction, retry: Session) -> Session:
    """Lock the session that has the idempotency key of `retry`, if the requests are equal."""
    has_key = sessions.c.idempotency_digest == retry.idempotency_digest
    original = find_session(tx, sessions.c.site == retry.site, has_key)
    if original is None:
        raise SessionErasedError("The idempotency key's session was just erased. Try again.")
    is_same_request = (
        original.screener == retry.screener
        and original.subject == retry.subject
        and original.full_form_requested == retry.full_form_requested
        and original.return_url == retry.return_url
        and original.subject_system in (None, retry.subject_system)
        and (original.requested_language or original.language)
        == (retry.requested_language or retry.language)
    )
    if not is_same_request:
        raise IdempotencyKeyReusedError(KEY_REUSED_DETAIL)
    record_audit_entry(tx, "session.read", original.id)
    return open_session(tx, original.id)


def _issue_link(
    tx: Transaction, session: Session, handover: Handover, base_url: str
) -> StartedSession:
    token = issue_token(tx, session.id, tablet=handover.tablet)
    view = build_staff_view(tx, session)
    series = [each.id for each in list_series(tx, session)]
    return StartedSession(**vars(view), series=series, token=token, url=f"{base_url}/p/{token}")
