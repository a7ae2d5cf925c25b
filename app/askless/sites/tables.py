from sqlalchemy import Column, Table, Text

from askless.database.schema import Json, metadata

sites = Table(
    "sites",
    metadata,
    Column("name", Text, primary_key=True),
    Column("title", Text),  # NULL until the site is renamed
    Column("help", Json),
    Column("time_zone", Text, nullable=False, server_default="UTC"),
    Column("return_origins", Json, nullable=False, server_default="[]"),
)
