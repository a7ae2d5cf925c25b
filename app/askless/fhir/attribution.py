"""Whose a session's resources are, and who recorded them, where and when."""

import re
from dataclasses import dataclass

from askless.database.transaction import Transaction
from askless.ehr.service import find_ehr_by_url
from askless.fhir.elements import Identifier
from askless.fhir.terminology import Json, drop_empty_fields
from askless.sessions.models import Session

PATIENT_REFERENCE = re.compile(
    r"(?:(?P<base>https?://\S+)/)?(?P<relative>Patient/[A-Za-z0-9.-]{1,64})"
)
_UUID_REFERENCE = re.compile(r"urn:uuid:[0-9a-f-]{36}")
_RELATIVE_REFERENCE = re.compile(r"[A-Z][A-Za-z]+/[A-Za-z0-9.-]{1,64}")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


@dataclass(frozen=True)
class Attribution:
    """Each field has the name of its element in a QuestionnaireResponse."""

    subject: Json | None
    encounter: Json | None
    author: Json | None
    authored: str

    @property
    def performers(self) -> list[Json]:
        """A device can author a response, but FHIR does not allow it as a performer."""
        author = self.author
        return [author] if author and "Device/" not in author.get("reference", "") else []


def build_attribution(tx: Transaction, session: Session) -> Attribution:
    """Return a session's attribution. References into a registered EHR are absolute."""
    provenance, system = session.provenance or {}, session.subject_system
    references = [_build_subject(session), provenance.get("encounter"), provenance.get("author")]
    if system and is_ehr_patient(session) and find_ehr_by_url(tx, system, session.site):
        references[0] = {"reference": session.subject}
        references = [each and _make_absolute(each, system.rstrip("/")) for each in references]
    subject, encounter, author = references
    return Attribution(subject, encounter, author, _get_authored(session))


def is_ehr_patient(session: Session) -> bool:
    """Return whether the subject is `Patient/ID`, in a system that may be an EHR's base URL."""
    match = PATIENT_REFERENCE.fullmatch(session.subject or "")
    return bool(session.subject_system and match and not match["base"])


def split_ehr_reference(tx: Transaction, subject: Identifier | None) -> Identifier | None:
    """Return an absolute reference into the site's EHR as a launch stores it, else `subject`."""
    match = subject and not subject.system and PATIENT_REFERENCE.fullmatch(subject.value or "")
    if match and match["base"] and (ehr := find_ehr_by_url(tx, match["base"], tx.caller.site)):
        return Identifier(system=ehr.base_url, value=match["relative"])
    return subject


def _build_subject(session: Session) -> Json | None:
    if (subject := session.subject) is None:
        return None
    is_reference = PATIENT_REFERENCE.fullmatch(subject) or _UUID_REFERENCE.fullmatch(subject)
    if is_reference and session.subject_system is None:
        return {"reference": subject}
    return {"identifier": drop_empty_fields(system=session.subject_system, value=subject)}


def _make_absolute(reference: Json, base_url: str) -> Json:
    if _RELATIVE_REFERENCE.fullmatch(reference.get("reference", "")):
        return reference | {"reference": f"{base_url}/{reference['reference']}"}
    return reference


def _get_authored(session: Session) -> str:
    """Return when the patient answered. A time that was sent with no zone is given one."""
    sent = (session.provenance or {}).get("authored")
    if sent and ("T" not in sent or _INSTANT.fullmatch(sent)):
        return sent
    return (session.authored_at or session.active_at).isoformat()
