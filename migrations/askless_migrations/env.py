"""Alembic runs this with the connection that `askless.database.migrations` hands it."""

from alembic import context

from askless.database.schema import load_all_tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=load_all_tables(),
    render_as_batch=True,
    transactional_ddl=True,
)
context.run_migrations()
