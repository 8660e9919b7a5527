"""The stretch of time that `--since` and `--until` choose."""

import math
import re
from datetime import date, datetime, timedelta
from typing import NamedTuple, Self

import numpy as np

from askance.errors import AskanceError, require
from askance.features.schema import Schema
from askance.kernels.arrays import Bools, Floats
from askance.tables.values import instant

Moment = str | date | float


class Period(NamedTuple):
    start: float
    end: float  # the first instant after it

    @classmethod
    def of(cls, schema: Schema, since: Moment | None, until: Moment | None) -> Self:
        """A date without a time stands for its whole day."""
        require(
            schema.time or (since is None and until is None),
            "--since and --until need a model that knows when payments happen; train with --time",
        )
        start = -math.inf if since is None else _instant(schema, since, "--since")
        end = math.inf if until is None else _instant(schema, until, "--until")
        if re.fullmatch(r"\d{4}-?\d\d-?\d\d", str(until).strip()):
            end = (datetime.fromtimestamp(end, schema.zone) + timedelta(days=1)).timestamp()
        require(start < end, "--since must come before --until")
        return cls(start, end)

    def holds(self, times: Floats) -> Bools:
        if self == (-math.inf, math.inf):
            return np.ones(len(times), bool)
        return (times >= self.start) & (times < self.end)


def _instant(schema: Schema, moment: Moment, option: str) -> float:
    try:
        return instant(moment if str(moment).strip() else "?", schema.zone)
    except ValueError as error:
        raise AskanceError(f"{option} {error}; write 2026-03-01 or 2026-03-01T12:00") from None
