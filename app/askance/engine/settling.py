"""Which payments without a fraud label may count as genuine."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from askance.history.record import DAY
from askance.kernels.arrays import Bools, Floats
from askance.tables.cells import as_text
from askance.tables.table import Table

# Where labels have times and no delay is given, it is the wait for this share of the frauds.
_MOSTLY_KNOWN, _ARRIVED_MEANWHILE = 0.9, 0.2
# A last stretch without fraud is suspect once this many were due in it, and it is this many
# times as long as any such stretch before: frauds come in bursts.
_FRAUDS_DUE, _LONGER_BY = 7, 2
_BY_CHANCE = 0.005  # at most, for every burst to have come before it


def declined_rows(table: Table) -> Bools:
    """As an export of the journal tells them, in its column `outcome`."""
    if not (column := table.find("outcome")):
        return np.zeros(table.rows, bool)
    texts = pl.concat(as_text(chunk.frame[column]) for chunk in table.chunks([column]))
    return np.asarray(texts.str.contains(r"(?i)^\s*declined?\s*$").fill_null(False))


def usual_wait(paid: Floats, known_at: Floats, end: float) -> float | None:
    """Labels that all came after the last payment, as in one upload, tell nothing of the wait."""
    waits = (known_at - paid)[(known_at <= end) & ~np.isnan(paid)]
    if len(waits) <= _ARRIVED_MEANWHILE * len(paid):
        return None
    return max(float(np.quantile(waits, _MOSTLY_KNOWN)), 0.0)


def settled_truth(
    values: Floats,
    confirmed: Bools,
    times: Floats,
    as_of: float,
    delay: float | None,
    notes: list[str],
) -> Floats:
    """Exports write 0 for a payment that has no chargeback yet. So a young row's 0 is believed
    only with a time of its own, or where young rows hold their share of frauds."""
    fraud, blank = values == 1, np.isnan(values)
    young = times > as_of - delay if delay is not None else np.zeros(len(times), bool)
    due = fraud[~young].mean() * young.sum() if not young.all() else 0.0
    unsettled = young & (blank | (~confirmed & (fraud[young].sum() < due / 2))) & ~fraud
    if unsettled.any():
        notes.append(
            f"{unsettled.sum():,} payments are younger than the label delay, "
            "so they do not count as genuine yet."
        )
    settled = ~young & ~np.isnan(times)
    if (stop := _labels_stop(times[settled], fraud[settled])) is not None:
        late = (times > stop) & ~fraud & ~confirmed
        if late.any():
            notes.append(
                f"No fraud is labelled after {datetime.fromtimestamp(stop, UTC):%Y-%m-%d}. The "
                f"{late.sum():,} payments since are probably not labelled yet, so they do not "
                f"count as genuine; --label-delay {np.ceil((as_of - stop) / DAY):.0f}d "
                "leaves that stretch out."
            )
        unsettled |= late
    return np.where(unsettled, np.nan, fraud)


def _labels_stop(times: Floats, fraud: Bools) -> float | None:
    """The time of the last fraud, if far too many payments without one have followed."""
    order = np.argsort(times, kind="stable")
    places = np.flatnonzero(fraud[order])
    if not len(places):
        return None
    since, gaps = len(times) - 1 - places[-1], np.diff(places, prepend=-1)
    if since < max(_FRAUDS_DUE * gaps.mean(), _LONGER_BY * gaps.max()):
        return None
    bursts = (gaps > gaps.mean() / 10).sum()
    if ((places[-1] + 1) / len(times)) ** bursts > _BY_CHANCE:
        return None
    return float(times[order[places[-1]]])
