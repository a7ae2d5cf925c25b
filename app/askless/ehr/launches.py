"""The launches that are open: which patient's chart each was started from.

A launch's id is in its pages' URLs and in no cookie, so two charts in one browser never mix. The id
is also the key that encrypts the record, so the database holds nothing readable of the patient.
"""

from pydantic import BaseModel
from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.auth.accounts.sign_ins import MAX_SIGN_IN_AGE, attribute_to_account
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest, derive_cipher, generate_secret
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.ehr.errors import LaunchExpiredError
from askless.ehr.tables import launches


class Launch(BaseModel):
    """`subject`, `encounter` and `practitioner` are FHIR references."""

    site: str
    subject: str
    subject_system: str
    encounter: str | None
    practitioner: str
    patient_name: str | None = None
    birth_date: str | None = None

    @property
    def subject_fields(self) -> dict[str, str]:
        return self.model_dump(include={"site", "subject", "subject_system"})


def create_launch(tx: Transaction, account_id: str, ehr_name: str, launch: Launch) -> str:
    """Store a launch, and return its id."""
    launch_id = generate_secret("")
    encrypted_context = derive_cipher(launch_id).encrypt(launch.model_dump_json().encode())
    tx.insert(
        launches,
        digest=compute_digest(launch_id),
        account_id=account_id,
        encrypted_context=encrypted_context.decode(),
        expires_at=get_current_time() + MAX_SIGN_IN_AGE,
    )
    record_audit_entry(attribute_to_account(tx, account_id), "ehr.launch", ehr_name)
    return launch_id


def get_launch(tx: Transaction, launch_id: str) -> Launch:
    """Return one of the caller's launches."""
    query = (
        select(launches.c.encrypted_context)
        .filter_by(digest=compute_digest(launch_id), account_id=tx.caller.id)
        .where(launches.c.expires_at > get_current_time())
    )
    if (encrypted_context := tx.execute(query).scalar()) is None:
        raise LaunchExpiredError
    return Launch.model_validate_json(derive_cipher(launch_id).decrypt(encrypted_context))


def delete_expired_launches(database: Database) -> None:
    with database.begin_write() as tx:
        tx.execute(launches.delete().where(launches.c.expires_at <= get_current_time()))
