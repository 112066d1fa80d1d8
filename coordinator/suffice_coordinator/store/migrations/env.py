"""Alembic runs this file to apply migrations, on the connection that `Database` hands it."""

from alembic import context

from suffice_coordinator.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
