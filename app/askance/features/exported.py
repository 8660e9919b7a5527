"""Reading back a table that `askance export` wrote, in which entity keys are masked."""

from askance.errors import AskanceError
from askance.history.record import ABSENT
from askance.tables.table import Table

_RESULTS = ("decided_at", "degraded", "model", "policy")


def hash_column(table: Table, entity: str) -> str | None:
    """The column that tells an entity's keys apart, if the table is an export."""
    return table.find(f"{entity}_hash") if _is_export(table) else None


def token_written(text: str | None) -> int:
    try:
        return ABSENT if text is None else int.from_bytes(bytes.fromhex(text)[:8])
    except ValueError:
        raise AskanceError("a hash in this export has been changed; export it again") from None


def added_columns(table: Table) -> list[str]:
    """Those of an export that no payment brings, and that their names do not give away."""
    hashes = {hash_column(table, column) for column in table.columns}
    return [
        column
        for column in (table.columns if _is_export(table) else ())
        if column in _RESULTS or column in hashes or column.startswith("attribution_")
    ]


def _is_export(table: Table) -> bool:
    return bool(table.find("decision_id") and table.find("decided_at"))
