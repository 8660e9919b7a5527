"""The labels that `score` is given, and what it has to say about them."""

from collections.abc import Callable

import numpy as np

from askance.durations import seconds
from askance.engine.labels import KNOWN_AT, Labels, read_labels
from askance.engine.row_labels import RowLabels, table_labels
from askance.errors import require
from askance.model.pipeline import Pipeline
from askance.tables.options import ReadOptions
from askance.tables.table import Source, Table


def replayed_labels(
    model: Pipeline,
    table: Table,
    source: Source | None,
    delay: str | None,
    read: ReadOptions | None,
    note: Callable[[str], None],
) -> RowLabels | None:
    given, wait = labels_to_replay(model, source, delay, read, note)
    if given is None:
        return None
    labels = table_labels(table, model.schema, model.key, None, given, wait)
    for text in labels.reading_notes:
        note(text)
    return labels


def labels_to_replay(
    model: Pipeline,
    source: Source | None,
    delay: str | None,
    read: ReadOptions | None,
    note: Callable[[str], None],
) -> tuple[Labels | None, float | None]:
    """The labels, and the delay of those that have no time."""
    if source is None:
        require(delay is None, "--label-delay needs --labels")
        return None, None
    wait = model.label_delay if delay is None else seconds(delay, "--label-delay")
    given = read_labels(source, model.schema, read)
    require(
        wait is not None or not model.history or not np.isnan(given.known_at).any(),
        f"a replay must know when each label came: give the labels a column '{KNOWN_AT}', "
        "or add --label-delay",
    )
    if not model.history:
        note("This model keeps no history, so labels change none of its scores.")
    return given, wait
