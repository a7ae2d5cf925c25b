"""Reliable deterioration, which stays on the worklist until staff mark it as seen."""

from bisect import bisect_left
from datetime import datetime, timedelta

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import get_loaded_calibration
from askless.core.clock import get_current_time
from askless.database.transaction import Transaction
from askless.sessions.history import compare_visits
from askless.sessions.models import Session
from askless.sessions.storage import disable_index, open_session
from askless.sessions.subjects import SubjectKey
from askless.sessions.tables import deteriorations, sessions
from askless.sessions.visits import Visit, get_visit_time, list_subject_visits

# An import of old forms must not fill the worklist with changes that are long past.
MAX_AGE = timedelta(days=90)
# This runs while answers wait, and a clinic may give all its patients one reference.
EDGE_VISIT_COUNT = 100

IS_UNSEEN = deteriorations.c.seen_at.is_(None)
_UNSEEN_SESSION_IDS = select(deteriorations.c.session_id).where(IS_UNSEEN)
# A voided session keeps its row.
IS_UNSEEN_DETERIORATION = sessions.c.id.in_(_UNSEEN_SESSION_IDS) & (
    disable_index(sessions.c.status) == "completed"
)


def update_deterioration(tx: Transaction, session: Session, since: datetime | None = None) -> None:
    """Reclassify the subject's visits after `session` was completed, voided or given a new date.

    It covers every visit from `since` on, by default the time of `session`, because each of
    those may have a different first or previous visit now.
    """
    calibration = get_loaded_calibration(tx, session.calibration_id)
    if not session.subject or not any(each.reliable_change for each in calibration.scores.values()):
        return
    key = SubjectKey(session.site, session.subject, session.subject_system)
    visits = [
        visit
        for visit in list_subject_visits(tx, key, EDGE_VISIT_COUNT)
        if get_loaded_calibration(tx, visit.calibration_id).instrument.id
        == calibration.instrument.id
    ]
    if len(visits) == 1 and session.status == "completed":
        return
    start_index = bisect_left(visits, since or get_visit_time(session), key=lambda v: v.authored_at)
    if not (affected_visits := visits[start_index:]):
        return
    entries = compare_visits(tx, [visits[0], *visits[max(start_index - 1, 1) :]])
    deteriorated_ids = {entry.session for entry in entries if entry.is_deterioration}
    for visit in affected_visits:
        if visit.session_id in deteriorated_ids and _is_recent(visit):
            tx.insert_if_absent(deteriorations, session_id=visit.session_id)
    cleared_ids = {visit.session_id for visit in affected_visits} - deteriorated_ids
    if cleared_ids:
        is_cleared = deteriorations.c.session_id.in_(cleared_ids)
        tx.execute(deteriorations.delete().where(is_cleared, IS_UNSEEN))


def mark_deterioration_seen(tx: Transaction, session_id: str) -> None:
    open_session(tx, session_id)
    update = deteriorations.update().filter_by(session_id=session_id).where(IS_UNSEEN)
    if tx.execute(update.values(seen_at=get_current_time())).rowcount:
        record_audit_entry(tx, "session.see_deterioration", session_id)


def _is_recent(visit: Visit) -> bool:
    return get_current_time() - visit.authored_at <= MAX_AGE
