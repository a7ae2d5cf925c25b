"""Finding the sessions that hold versions of one QuestionnaireResponse.

A client may send a response many times: retried, autosaved, corrected after a rejection, or
amended. Equal answers never link two of them, because two patients can give the same answers.
"""

from dataclasses import dataclass
from enum import IntEnum

import orjson

from askless.calibrations.loaded import AnswerValues
from askless.database.transaction import Transaction
from askless.fhir.messages import Message
from askless.fhir.terminology import PASSES, SESSIONS
from askless.sessions import queries
from askless.sessions.models import Provenance, Session
from askless.sessions.schemas import SessionRequest
from askless.sessions.storage import open_session

# The request's fields in the first release. Stored digests cover exactly these.
_KEY_FIELDS = {"tablet", "screener", "subject", "language", "site"}


class Stage(IntEnum):
    """How final a version is. A later stage supersedes an earlier one."""

    DRAFT = 0
    COMPLETED = 1
    AMENDED = 2


@dataclass(frozen=True, slots=True)
class ResponseIdentity:
    """A message, with what distinguishes it from other patients' and other visits' responses."""

    message: Message
    session_request: SessionRequest
    idempotency_key: str | None
    values: AnswerValues | None = None  # None for a message that was rejected

    @property
    def marker(self) -> str | None:
        """The identifier that one of our replies put in the contained Questionnaire."""
        form = self.message.form
        return form.get_identifier(PASSES) or form.get_identifier(SESSIONS)

    def list_keys(self, variant: object = None) -> list[str]:
        """Return the idempotency keys of a repeat. A new session takes the first.

        Their digests are stored, so the format must not change. The resource's `id` is no part
        of it, since some clients set that to a constant.
        """
        message, reference = self.message, self.message.response.subject
        marker = self.marker or self.idempotency_key
        parts: list[object]
        if marker or message.identifier:
            parts = [marker, message.identifier and message.identifier.model_dump()]
        elif self.values is not None and message.subject and message.has_authored_time:
            parts = [message.response.authored, sorted(self.values.items())]
        else:
            return []
        subjects: list[object] = [reference and reference.model_dump()]
        # A contained patient's reference lacks the system. Schema 0002 stored its key without.
        if reference and not reference.identifier and self.session_request.subject_system:
            subjects.insert(0, [*subjects, self.session_request.subject_system])
        fields = self.session_request.model_dump(include=_KEY_FIELDS)
        documents = (["fhir", [subject, *parts], fields, variant] for subject in subjects)
        return [orjson.dumps(document).decode() for document in documents]


def get_stage(provenance: Provenance | None) -> Stage:
    """Return the stage of a message or a session. One that was not stored over FHIR is final."""
    status = (provenance or {}).get("status", "completed")
    return {"completed": Stage.COMPLETED, "amended": Stage.AMENDED}.get(status, Stage.DRAFT)


def lock_versions(tx: Transaction, identity: ResponseIdentity) -> list[Session]:
    """Lock and return the sessions that hold a version of the response, newest first."""
    request = identity.session_request
    if name := request.subject or next(iter(identity.list_keys()), None):
        # No row lock covers two first versions that arrive together.
        tx.acquire_advisory_lock(f"fhir response {tx.caller.site} {name}")
    candidates = [
        _find_named_session(tx, identity),
        find_repeat(tx, identity),
        *(s for s in queries.list_subject_sessions(tx, request) if _is_same_form(identity, s)),
    ]
    versions: dict[str, Session] = {}
    for session_id in sorted({session.id for session in candidates if session}):
        successor_id: str | None = session_id
        while successor_id and successor_id not in versions:
            versions[successor_id] = open_session(tx, successor_id)
            successor_id = versions[successor_id].replaced_by
    return [versions[session_id] for session_id in sorted(versions, reverse=True)]


def find_repeat(
    tx: Transaction, identity: ResponseIdentity, variant: object = None
) -> Session | None:
    """Return the session that was created under one of the response's idempotency keys."""
    sessions = (queries.find_session_by_key(tx, key) for key in identity.list_keys(variant))
    return next((session for session in sessions if session), None)


def complete_subject(tx: Transaction, identity: ResponseIdentity) -> SessionRequest:
    """Return the session request, with the site, subject and system of any session that it names.

    An EHR's copy of a response has a relative subject, and an administrator has another site. The
    amendment would otherwise void the result in the patient's chart and belong to no chart itself.
    """
    request, session = identity.session_request, _find_named_session(tx, identity)
    if session is None:
        return request
    return request.model_copy(
        update={
            "site": session.site,
            "subject": request.subject or session.subject,
            "subject_system": request.subject_system or session.subject_system,
        }
    )


def _find_named_session(tx: Transaction, identity: ResponseIdentity) -> Session | None:
    """Find the session of a response that a loop has recorded, or that was read from here."""
    session_id, expected = identity.message.form.get_identifier(SESSIONS), identity.session_request
    if not (session_id and session_id.isalnum()):
        return None
    session = queries.find_session_by_id(tx, session_id)
    if session is None or session.screener != expected.screener:
        return None
    systems = expected.subject_system, session.subject_system
    is_same_system = None in systems or systems[0] == systems[1]
    return session if expected.subject in (None, session.subject) and is_same_system else None


def _is_same_form(identity: ResponseIdentity, session: Session) -> bool:
    """Return whether a subject's session has the message's `identifier` or `authored` time."""
    message, stored = identity.message, session.provenance
    if stored is None:
        return False
    if identity.marker and stored.get("pass_id", identity.marker) != identity.marker:
        return False  # a client may give every pass the same identifier or time
    sent = message.provenance
    if "identifier" not in sent or "identifier" not in stored:
        return message.has_authored_time and sent["authored"] == stored.get("authored")
    if sent["identifier"] != stored["identifier"]:
        return False
    # An identifier that returns with a later date is a new visit, unless it revises a version.
    is_revision = get_stage(sent) == Stage.AMENDED or get_stage(stored) == Stage.DRAFT
    sent_at, stored_at = message.authored_at, session.authored_at
    return is_revision or sent_at is None or stored_at is None or sent_at <= stored_at
