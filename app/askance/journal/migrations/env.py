"""What Alembic runs to bring a journal up to date."""

from alembic import context

from askance.journal.tables import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
