from sqlalchemy import Column, Table, Text

from askless.database.schema import UtcDateTime, metadata

code_flows = Table(
    "code_flows",
    metadata,
    Column("digest", Text, primary_key=True),  # of the state, the cookie and the redirect URI
    Column("nonce", Text, nullable=False),
    Column("code_verifier", Text, nullable=False),
    Column("next_path", Text),
    Column("min_auth_time", UtcDateTime),
    Column("expires_at", UtcDateTime, nullable=False, index=True),
)
