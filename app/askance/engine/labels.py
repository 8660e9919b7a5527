"""Reading a file of labels. It needs no table of payments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from askance.errors import AskanceError, require
from askance.features.schema import Schema, words
from askance.features.tokens import JOINER, NOBODY
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.tables.options import ReadOptions
from askance.tables.table import Chunk, Source, Table, open_table
from askance.tables.values import TRUTH
from askance.tables.values import label as label_meant

ID, LABEL, KNOWN_AT = "id", "label", "known_at"
_LABEL_WORDS = {"fraud", "fraudulent", "isfraud", "label", "class", "target", "chargeback", "cbk"}

Hashing = Callable[[pl.Series], Array]


def plain_hashes(ids: pl.Series) -> Array:
    """As `TableDecoder.ids` gives them."""
    return ids.hash().to_numpy()


@dataclass(frozen=True, eq=False)
class Labels:
    """One entry for each row of the file, so an id may have several."""

    ids: pl.Series  # in the one spelling that a transaction's id has
    values: Floats  # 1 is fraud, 0 is genuine, NaN is withdrawn
    known_at: Floats  # NaN if not given
    notes: tuple[str, ...] = ()
    hashing: Hashing = plain_hashes

    def __len__(self) -> int:
        return len(self.values)

    @property
    def hashes(self) -> Array:
        return self.hashing(self.ids)

    def standing(self) -> "Labels":
        """The one label that stands for each id, with a note of what that settled."""
        hashes = self.hashes
        order = in_order_of_standing(hashes, self.values, self.known_at)
        kept = np.sort(order[last_of_each(hashes[order])])
        notes = (*self.notes, *settlement_notes(hashes[order], self.values[order]))
        ids, values, known_at = self.ids.gather(kept), self.values[kept], self.known_at[kept]
        return replace(self, ids=ids, values=values, known_at=known_at, notes=notes)


def read_labels(
    source: Source, schema: Schema, read: ReadOptions | None = None, *, alone: bool = False
) -> Labels:
    """Without a `label` column, every row is a fraud, as in an export of disputes.

    `alone` is for labels that come without a file of payments. All of `read` then describes them,
    and a model without an id will do, since the journal has made one for each payment.
    """
    require(schema.id_columns or alone, "labels are joined to payments by id, so train with --id")
    if read and not alone:  # these describe the payments' own file
        read = replace(read, sheet=None, time_format=None, columns=())
    table = open_table(source, read)
    id_columns, label, known_at = _id_columns(table, schema), _label(table), table.find(KNOWN_AT)
    ids, values, times = [], [], []
    for chunk in table.chunks([*id_columns, *filter(None, [label, known_at])]):
        ids.append(_ids(table, chunk, id_columns, len(schema.id_columns)))
        values.append(chunk.labels(label) if label else np.ones(len(chunk)))
        times.append(
            chunk.instants([known_at], schema.zone) if known_at else np.full(len(chunk), np.nan)
        )
    notes = list(table.notes)
    if not label:
        notes.append(f"The labels have no column '{LABEL}', so each row is read as a fraud.")
    return Labels(pl.concat(ids), np.concatenate(values), np.concatenate(times), tuple(notes))


def in_order_of_standing(payments: Array, values: Floats, known_at: Floats) -> Ints:
    """By payment, with the label that stands last: the latest known, or else a fraud."""
    return np.lexsort(
        (np.nan_to_num(values, nan=-1), np.nan_to_num(known_at, nan=-np.inf), payments)
    )


def last_of_each(ordered: Array) -> Bools:
    return np.append(ordered[1:] != ordered[:-1], True)[: len(ordered)]


def settlement_notes(payments: Array, values: Floats) -> list[str]:
    """Of labels in their order of standing."""
    again, values = payments[1:] == payments[:-1], np.nan_to_num(values, nan=-1)
    conflicting = len(np.unique(payments[1:][again & (values[1:] != values[:-1])]))
    notes = []
    if repeats := int((again & (values[1:] == values[:-1])).sum()):
        notes.append(f"{repeats:,} labels repeat another of the same id, and count once.")
    if conflicting:
        notes.append(
            f"{conflicting:,} ids have conflicting labels: "
            f"the later {KNOWN_AT} stands, or else fraud."
        )
    return notes


def _id_columns(table: Table, schema: Schema) -> list[str]:
    """The model's own come first, since `id` in an export of disputes names the dispute."""
    for names in (schema.id_columns, (ID,), ("decision_id",)):
        found = [column for name in names if (column := table.find(name))]
        if names and len(found) == len(names):
            return found
    wanted = " or ".join(
        dict.fromkeys(f"'{name}'" for name in (ID, "+".join(schema.id_columns) or ID))
    )
    raise AskanceError(f"the labels need a column {wanted}; they have {', '.join(table.columns)}")


def _label(table: Table) -> str | None:
    if found := table.find(LABEL):
        return found
    sample = next(table.chunks())
    for column in table.columns:
        require(
            not _may_clear(column, sample),
            f"the labels have no column '{LABEL}', so every row would be read as a fraud. "
            f"Rename '{column}' to '{LABEL}' if it tells which are, or else remove it",
        )
    return None


def _may_clear(column: str, sample: Chunk) -> bool:
    """Whether a column seems to say that some payments are genuine."""
    named, texts = bool(_LABEL_WORDS & set(words(column))), sample.text(column).drop_nulls()
    distinct = texts.unique()
    try:
        genuine = [text for text in distinct if not label_meant(text, None, None)]
    except ValueError:
        return named and len(distinct) == 2 < len(texts)
    # Under another name, "no" may answer any question, unlike "genuine".
    return any(named or text.lower() not in TRUTH for text in genuine)


def _ids(table: Table, chunk: Chunk, columns: Sequence[str], parts: int) -> pl.Series:
    ids, *others = map(chunk.keys, columns)
    for other in others:
        ids = ids + JOINER + other
    if parts > len(columns):  # a joined id as answers show it
        ids = ids.str.replace("+", JOINER, literal=True, n=parts - 1)
    if (nameless := ids.str.contains(NOBODY).fill_null(True)).any():
        where = table.where(chunk.start + nameless.arg_true()[0])
        raise AskanceError(f"{where}: the id is missing")
    return ids.alias(ID)
