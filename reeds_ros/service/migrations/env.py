"""Alembic runs this, on the connection that `database.migrations` gives it."""

from alembic import context

from reeds_ros.service.tables import Table

context.configure(
    context.config.attributes["connection"], target_metadata=Table.metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
