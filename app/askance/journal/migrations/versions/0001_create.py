"""Create the journal."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "askance_about",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("changes", sa.BigInteger, nullable=False),
        sa.Column("next_block", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "askance_blocks",
        sa.Column("block", serial, primary_key=True, autoincrement=False),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
        sa.Column("decided", sa.Boolean, nullable=False),
        sa.Column("ids", sa.LargeBinary, nullable=False),
        sa.Column("entities", sa.LargeBinary, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.Index("askance_blocks_by_time", "last_at"),
    )
    op.create_table(
        "askance_buckets",
        sa.Column("bucket", serial, primary_key=True, autoincrement=False),
        sa.Column("words", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "askance_flags",
        sa.Column("position", serial, primary_key=True, autoincrement=False),
        sa.Column("decided_at", sa.Double, nullable=False),
        sa.Column("outcome", sa.SmallInteger, nullable=False),
        sa.Column("flagged", sa.Boolean, nullable=False),
        sa.Column("case_key", sa.BigInteger, nullable=False),
        sa.Column("payer_key", sa.BigInteger),
        sa.Column("worth", sa.Double, nullable=False),
        sa.Column("open", sa.Boolean, nullable=False),
        sa.Index("askance_flags_by_case", "open", "case_key", "worth", "decided_at", "outcome"),
        sa.Index("askance_flags_by_payer", "payer_key"),
    )
    op.create_table(
        "askance_labels",
        sa.Column("key", sa.BigInteger, nullable=False),
        sa.Column("change", serial, primary_key=True, autoincrement=False),
        sa.Column("fraud", sa.Boolean),
        sa.Column("known_at", sa.Double),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("position", sa.BigInteger),
        sa.Column("sealed", sa.LargeBinary),
        sa.Index("askance_labels_by_key", "key", unique=True),
        sa.Index("askance_labels_by_position", "position"),
    )
    op.create_table(
        "askance_list_changes",
        sa.Column("change", serial, primary_key=True, autoincrement=False),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("until", sa.Double),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.Index("askance_list_changes_by_token", "token"),
        sa.Index("askance_list_changes_by_kind", "kind"),
    )
    op.create_table(
        "askance_totals",
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
