"""A transaction's time, from a JSON object that may spell it as the training file did."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import Any

from askance.features.schema import Field
from askance.tables import values, written_times
from askance.tables.locales import zone_written

_LONGEST_ZONE = 100


class JsonTime:
    def __init__(self, field: Field, home: tzinfo) -> None:
        self._field, self._home, spelling = field, home, field.spelling
        self._zone = zone_written(spelling.zone, home) if spelling and spelling.zone else home
        own_way = field.qualifier or (spelling and (spelling.time_format or spelling.day_numbers))
        # The one column, if what `values.instant` makes of it stands.
        self._plain = None if own_way or len(field.columns) > 1 else field.name

    def read(self, record: dict[str, Any], problems: dict[str, str]) -> float:
        if self._plain:
            try:
                return values.instant(record.get(self._plain), self._zone)
            except ValueError:
                pass
        try:
            return self._written(record)
        except ValueError as error:
            problems[self._field.name] = str(error)
            return math.nan

    def read_all(self, records: Sequence[dict[str, Any]]) -> list[float]:
        """Raises `ValueError` if any cannot be read."""
        if name := self._plain:
            with suppress(ValueError):
                return [values.instant(record.get(name), self._zone) for record in records]
        return list(map(self._written, records))

    def _written(self, record: dict[str, Any]) -> float:
        field, zone, home = self._field, self._zone, self._home
        given, *clock = map(record.get, field.columns)
        if len(clock) > 1:
            year, month, day = map(values.key, (given, *clock[:2]))
            given, clock = year and month and day and values.iso_date(year, month, day), clock[2:]
        if field.spelling is None:
            if clock and given:
                hour, colon, rest = str(clock[0] or "0:00").strip().partition(":")
                given = f"{str(given).strip()[:10]}T{hour:0>2}{colon}{rest}"
            return values.instant(given, zone)
        if field.qualifier and (name := values.present(str(record.get(field.qualifier)))):
            zone = zone_written(name[:_LONGEST_ZONE], home)
        if clock:
            return written_times.at_clock(given, clock[0], field.spelling, zone, home)
        return written_times.instant(given, field.spelling, zone, home)
