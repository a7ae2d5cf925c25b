from sqlalchemy import Column, Table, Text

from askless.database.schema import Json, metadata

page_phrases = Table(
    "page_phrases",
    metadata,
    Column("language", Text, primary_key=True),
    Column("texts", Json, nullable=False),
)
