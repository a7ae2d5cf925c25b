"""Alerts. Each is stored in the transaction of the answer that raises it."""

from collections.abc import Collection, Sequence

from sqlalchemy import bindparam, select

from askless.calibrations.loaded import ItemAnswer
from askless.core.clock import generate_id, get_current_time
from askless.database.transaction import Transaction
from askless.notifications.events import enqueue_alert_event
from askless.sessions.models import Session
from askless.sessions.schemas import Alert
from askless.sessions.tables import alerts

_SELECT_BY_SESSIONS = (
    select(alerts).where(alerts.c.session_id.in_(bindparam("session_ids"))).order_by(alerts.c.id)
)


def list_session_alerts(tx: Transaction, session: Session) -> list[Alert]:
    """Return the alerts of a session, oldest first."""
    return group_alerts_by_session(tx, [session])[session.id]


def group_alerts_by_session(tx: Transaction, sessions: Sequence[Session]) -> dict[str, list[Alert]]:
    """Map the id of each of `sessions` to its alerts, oldest first, with at most one query."""
    groups: dict[str, list[Alert]] = {session.id: [] for session in sessions}
    if session_ids := [session.id for session in sessions if session.has_alert]:
        for alert in _fetch_alerts(tx, session_ids):
            groups[alert.session_id].append(alert)
    return groups


def raise_alert(tx: Transaction, session: Session, answer: ItemAnswer) -> bool:
    """Ensure that an alert stands for `answer`, and return whether that changed anything.

    A repeated answer changes nothing. An answer that was withdrawn and is given again revives
    its alert, or raises a new one if staff have acknowledged that.
    """
    matching = _list_matching_alerts(tx, session, answer)
    if any(not alert.withdrawn for alert in matching):
        return False
    if open_alerts := [alert for alert in matching if alert.acknowledged_at is None]:
        _set_withdrawn(tx, open_alerts, False)
    else:
        _insert_alert(tx, session, answer, withdrawn=False)
    return True


def record_retracted_alert(tx: Transaction, session: Session, answer: ItemAnswer) -> None:
    """Ensure that a withdrawn alert exists for an answer that the patient has since changed."""
    if matching := _list_matching_alerts(tx, session, answer):
        _set_withdrawn(tx, matching, True)
    else:
        _insert_alert(tx, session, answer, withdrawn=True)


def withdraw_alerts(
    tx: Transaction, session: Session, items: Collection[str], keep: Collection[ItemAnswer] = ()
) -> None:
    """Mark the alerts of `items` as withdrawn, except for `keep`. They still need acknowledging."""
    withdrawn = [
        alert
        for alert in (list_session_alerts(tx, session) if items else ())
        if alert.item in items and (alert.item, alert.value) not in keep
    ]
    _set_withdrawn(tx, withdrawn, True)


def move_alerts(
    tx: Transaction, session: Session, successor: Session, answers: Collection[ItemAnswer]
) -> None:
    """Give a successor the alerts of the answers that it repeats, so that none is raised twice."""
    alert_ids = [a.id for a in list_session_alerts(tx, session) if (a.item, a.value) in answers]
    if alert_ids:
        tx.execute(
            alerts.update().where(alerts.c.id.in_(alert_ids)).values(session_id=successor.id)
        )


def _list_matching_alerts(tx: Transaction, session: Session, answer: ItemAnswer) -> list[Alert]:
    return [each for each in _fetch_alerts(tx, [session.id]) if (each.item, each.value) == answer]


def _fetch_alerts(tx: Transaction, session_ids: list[str]) -> list[Alert]:
    rows = tx.execute(_SELECT_BY_SESSIONS, {"session_ids": session_ids})
    return [Alert.model_validate(row, from_attributes=True) for row in rows]


def _set_withdrawn(tx: Transaction, selected: list[Alert], withdrawn: bool) -> None:
    if alert_ids := [alert.id for alert in selected if alert.withdrawn != withdrawn]:
        tx.execute(alerts.update().where(alerts.c.id.in_(alert_ids)).values(withdrawn=withdrawn))


def _insert_alert(tx: Transaction, session: Session, answer: ItemAnswer, withdrawn: bool) -> None:
    alert_id, (item, value) = generate_id(), answer
    tx.insert(
        alerts,
        id=alert_id,
        session_id=session.id,
        item=item,
        value=value,
        raised_at=get_current_time(),
        withdrawn=withdrawn,
        notified_at=get_current_time(),
    )
    enqueue_alert_event(tx, "alert.raised", session.site, session.id, alert_id)
