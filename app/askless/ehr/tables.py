from sqlalchemy import Boolean, Column, ForeignKey, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

ehrs = Table(
    "ehrs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("base_url", Text, nullable=False, unique=True),
    Column("site", ForeignKey("sites.name"), nullable=False),
    Column("client_id", Text, nullable=False),
    Column("backend_client_id", Text),
    Column("algorithm", Text, nullable=False),
    Column("frame_origins", Json, nullable=False),
    Column("write_back", Boolean, nullable=False),
)

signing_keys = Table(
    "signing_keys",
    metadata,
    Column("algorithm", Text, primary_key=True),
    Column("public_jwk", Json, nullable=False),
    Column("private_pem", Text, nullable=False),
)

# What was written to an EHR for a session, so that a later change can update it.
ehr_records = Table(
    "ehr_records",
    metadata,
    Column("session_id", ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    Column("resources", Json, nullable=False),
)

launches = Table(
    "launches",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False),
    Column("encrypted_context", Text, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False, index=True),
)
