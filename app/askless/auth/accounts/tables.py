from sqlalchemy import Boolean, Column, ForeignKey, Integer, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("username", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("site", ForeignKey("sites.name"), nullable=False),
    Column("password_hash", Text),  # NULL until an invitation is accepted
    Column("created_at", UtcDateTime, nullable=False),
    Column("disabled_at", UtcDateTime),
    # The `Identity` of an account that has no password.
    Column("issuer", Text),
    Column("sub", Text, index=True),
    Column("ehr_url", Text),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False, index=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("active_at", UtcDateTime, nullable=False),
)

account_links = Table(
    "account_links",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("account_id", ForeignKey("accounts.id")),  # NULL for the first administrator
    Column("expires_at", UtcDateTime, nullable=False),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    Column("digest", Text, primary_key=True),  # hashed: a username may be a mistyped password
    Column("attempts", Integer, nullable=False),
    Column("resets_at", UtcDateTime, nullable=False, index=True),
)

form_results = Table(
    "form_results",
    metadata,
    Column("digest", Text, primary_key=True),
    Column(
        "sign_in_digest",
        ForeignKey("sign_ins.digest", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    Column("encrypted_result", Text),
)

# It has at most one row.
identity_providers = Table(
    "identity_providers",
    metadata,
    Column("issuer", Text, primary_key=True),
    Column("client_id", Text, nullable=False),
    Column("client_secret", Text),
    Column("scope", Text, nullable=False),
    Column("rules", Json, nullable=False),
    Column("allow_passwords", Boolean, nullable=False),
)

recoveries = Table(
    "recoveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", UtcDateTime, nullable=False),
)
