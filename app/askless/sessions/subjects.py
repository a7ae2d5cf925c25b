"""The identity of a subject, and the search for similar references.

A reference names one person only within a site and an identifier system, and only as it is
spelled. Search finds other spellings, but nothing ever merges them.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import select

from askless.auth.errors import ForbiddenError
from askless.database.transaction import Transaction
from askless.sessions.errors import SubjectAtSeveralSitesError, SubjectInSeveralSystemsError
from askless.sessions.schemas import NO_SYSTEM
from askless.sessions.storage import build_access_filter, disable_index
from askless.sessions.tables import alerts, sessions
from askless.sites.service import get_site

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


class SubjectKey(NamedTuple):
    site: str
    subject: str
    subject_system: str | None = None


def compute_search_key(subject: str) -> str:
    """Return `subject` without letter case, accents, spaces, punctuation and leading zeros.

    The result is stored, so a change needs a migration.
    """
    characters = unicodedata.normalize("NFKD", subject).casefold()
    return _LEADING_ZEROS.sub("", "".join(filter(str.isalnum, characters)))


def list_similar_subjects(tx: Transaction, subject: str) -> set[SubjectKey]:
    """Return the caller's subjects that have sessions, and the search key of `subject`."""
    query = (
        select(*sessions.c["site", "subject", "subject_system"])
        .filter_by(search_key=compute_search_key(subject))
        .where(build_access_filter(tx.caller, disable_index(sessions.c.site)))
    )
    return {SubjectKey(*row) for row in tx.execute(query.distinct())}


def is_session_of_subject(tx: Transaction, session_id: str, key: SubjectKey) -> bool:
    query = select(sessions.c.id).filter_by(id=session_id, **key._asdict())
    return tx.execute(query).first() is not None


def is_alert_of_subject(tx: Transaction, alert_id: str, key: SubjectKey) -> bool:
    session_id = tx.execute(select(alerts.c.session_id).filter_by(id=alert_id)).scalar()
    return session_id is not None and is_session_of_subject(tx, session_id, key)


def resolve_site(tx: Transaction, site: str | None) -> str:
    """Return `site`, by default the caller's. Only an administrator can name another."""
    if site is None or site == tx.caller.site:
        return tx.caller.site
    if tx.caller.role != "admin":
        raise ForbiddenError(f"`site` is {site!r}, but you can use only {tx.caller.site!r}.")
    return get_site(tx, site).name


def select_subject(
    tx: Transaction, keys: Iterable[SubjectKey], site: str | None, subject_system: str | None
) -> SubjectKey | None:
    """Return the one of `keys` at `site` and in `subject_system`, of which None matches any.

    It raises if several remain, since they may be different people.
    """
    selected = {
        key
        for key in keys
        if site in (None, key.site) and subject_system in (None, key.subject_system or NO_SYSTEM)
    }
    if len(sites := sorted({key.site for key in selected})) > 1:
        labels = ", ".join(_format_site(tx, name) for name in sites)
        detail = f"This subject is used at the sites {labels}. Choose one as `site`."
        raise SubjectAtSeveralSitesError(detail)
    if len(selected) > 1:
        systems = ", ".join(sorted(key.subject_system or NO_SYSTEM for key in selected))
        raise SubjectInSeveralSystemsError(
            f"This subject is used in the identifier systems {systems}. "
            "Choose one as `subject_system`."
        )
    return next(iter(selected), None)


def _format_site(tx: Transaction, name: str) -> str:
    """Return a site's name for the API, followed by its title for the pages if that differs."""
    title = get_site(tx, name).title
    return name if title == name else f"{name} ({title})"
