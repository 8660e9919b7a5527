"""The time that an evaluation covers, and how it shows times."""

import math
from datetime import datetime

import numpy as np

from askance.features.schema import Schema
from askance.history.record import DAY
from askance.kernels.arrays import Floats

# A longer silence is a wrong clock, or the gap between two files.
_LONGEST_GAP = 30 * DAY


def days_covered(times: Floats, dates_only: bool) -> float | None:
    """The time that the rows cover, unless it is too short to stand for a day."""
    times = np.sort(times[~np.isnan(times)])
    if not len(times):
        return None
    # A month's file often holds a few late bookings from the months before.
    low, high = times[len(times) // 100], times[-1 - len(times) // 100]
    slack = (high - low) / 20
    gaps = np.diff(times[(times >= low - slack) & (times <= high + slack)])
    days = float(gaps[gaps <= _LONGEST_GAP].sum() / DAY) + dates_only
    return days if days >= 0.5 else None


def time_text(schema: Schema, seconds: float) -> str | None:
    if math.isnan(seconds):
        return None
    moment = datetime.fromtimestamp(seconds, schema.zone)
    return moment.strftime("%Y-%m-%d" if schema.dates_only else "%Y-%m-%d %H:%M:%S")
