"""The journal's tables as they are now. `migrations/` says how they came to be so.

A row for each decision would cost more to write than the decision did to make. So decisions are
kept in sealed blocks, and a decision's *position* is its block's number, then its place in it.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)

REVISION, VERSION_TABLE = "0001", "askance_version"
BLOCK_ROWS = 128
# Each run of this many blocks has an index of its own, in whose words a block has ten bits.
SEGMENT_BLOCKS = 1024

# SQLite stores rows in order of a primary key only if its type is spelled INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()

about = Table(
    "askance_about",
    metadata,
    Column("name", Text, primary_key=True),  # random, to tell journals apart
    Column("key_id", Text, nullable=False),
    Column("changes", BigInteger, nullable=False),  # the last number given to a change
    Column("next_block", BigInteger, nullable=False),
)

blocks = Table(
    "askance_blocks",
    metadata,
    Column("block", Serial, primary_key=True, autoincrement=False),
    Column("first_at", Double, nullable=False),
    Column("last_at", Double, nullable=False),
    Column("decided", Boolean, nullable=False),  # false for backfilled payments
    Column("ids", LargeBinary, nullable=False),  # each entry's key, as an int64; 0 if erased
    Column("entities", LargeBinary, nullable=False),  # their marks, for the index
    Column("sealed", LargeBinary, nullable=False),
    Index("askance_blocks_by_time", "last_at"),
)

# Where each id and each entity occurs, as `index.py` describes.
buckets = Table(
    "askance_buckets",
    metadata,
    Column("bucket", Serial, primary_key=True, autoincrement=False),
    Column("words", LargeBinary, nullable=False),
)

# Decisions that were flagged, or not approved.
flags = Table(
    "askance_flags",
    metadata,
    Column("position", Serial, primary_key=True, autoincrement=False),
    Column("decided_at", Double, nullable=False),
    Column("outcome", SmallInteger, nullable=False),
    Column("flagged", Boolean, nullable=False),
    Column("case_key", BigInteger, nullable=False),  # the entity that it is most about, or its id
    Column("payer_key", BigInteger),  # in a venue's case: whose it becomes if they pay elsewhere
    Column("worth", Double, nullable=False),  # to three digits
    Column("open", Boolean, nullable=False),  # it has no label
    # It holds all that the queue reads, so that judged flags cost the queue nothing.
    Index("askance_flags_by_case", "open", "case_key", "worth", "decided_at", "outcome"),
    Index("askance_flags_by_payer", "payer_key"),
)

# The label that stands for each id.
labels = Table(
    "askance_labels",
    metadata,
    Column("key", BigInteger, nullable=False),
    Column("change", Serial, primary_key=True, autoincrement=False),
    Column("fraud", Boolean),  # null once withdrawn
    Column("known_at", Double),  # null if it did not say
    Column("received_at", Double, nullable=False),
    Column("position", BigInteger),  # null until its payment is here
    Column("sealed", LargeBinary),  # who gave it, and their note
    Index("askance_labels_by_key", "key", unique=True),
    Index("askance_labels_by_position", "position"),
)

list_changes = Table(
    "askance_list_changes",
    metadata,
    Column("change", Serial, primary_key=True, autoincrement=False),
    Column("token", BigInteger, nullable=False),
    Column("kind", SmallInteger, nullable=False),
    Column("until", Double),
    Column("changed_at", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),  # who, and the entity as it may be shown
    Index("askance_list_changes_by_token", "token"),
    Index("askance_list_changes_by_kind", "kind"),
)

totals = Table(
    "askance_totals",
    metadata,
    Column("hour", Integer, primary_key=True),  # since 1970
    Column("name", Text, primary_key=True),  # decisions, flagged, an outcome, or rule:NAME
    Column("count", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
