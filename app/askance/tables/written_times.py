"""One date or time of day as people write it, respelled as ISO 8601. Free of Polars."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from askance.tables import values
from askance.tables.locales import is_weekday, month_named, zone_written
from askance.tables.options import DATE_ORDERS, Spelling

SERIAL_1970, SERIAL_2100 = 25_569, 73_051  # spreadsheets count days from 1900
UNDATED = r"^[^0-9]+$"
NOT_WRITTEN = "is not a date in any known spelling; describe it with --time-format, as in %d%m%Y"

_LONGEST = 80
_HALF = "上午|午前|오전|下午|午後|오후"
_ZONE = r"(?:(?:UTC|GMT) ?)?[+-]\d\d?(?::?\d\d){0,2}|(?i:z|utc|gmt)\b|[A-Z]{3,5}\b"
_AFTER_CLOCK = (
    r"(?: ?(?P<half>(?i:[apπμ]))(?i:\.? ?[mμ]\b\.?))?(?: ?(?:Uhr|hrs?|h)\b)?"
    rf"(?: ?\(?(?P<zone>{_ZONE})\)?(?: [A-Z]{{3,5}}$| \(.*\)$)?)?"
)
_CLOCK = re.compile(
    rf"(?:(?P<early>{_HALF}) ?)?(?P<hour>\d\d?)[:.h]?(?P<minute>\d\d)"
    rf"(?:[:.]?(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?{_AFTER_CLOCK}"
).fullmatch
# With points or in bare digits, it is a time of day only after a date.
_FIND_CLOCK = re.compile(
    rf"(?:(?:(?:{_HALF}) ?|(?<![^\W_])(?<!/)|(?<=\d[Tt]))"
    r"\d\d?(?::\d\d(?::\d\d(?:[.,:]\d+)?)?|h\d\d)"
    r"|(?<=[^ ]{3}\d[ T-])(?:\d\d?\.\d\d(?:\.\d\d(?:[.,]\d+)?)?|(?<!-)\d{6})(?![\d.]))"
    + _AFTER_CLOCK
).search
_FILLER = re.compile(
    r"\b(?:at|de|del|of|à|às|um|om|kl|klo|alle|ore|г|года|р|r|в)\b\.?"  # noqa: RUF001
    r"|(?<=\d)(?:st|nd|rd|th|er|t)\b|(?<=\d)[日일]|-feira|.曜日|.요일|星期.|\(\D*\)"
)
_NUMERIC_DAY = re.compile(r"\D*\d+([/.-]) ?\d+\1 ?\d+\D*").fullmatch


def clock_span(text: str) -> tuple[int, int]:
    """Where the time of day starts and ends. It is empty if there is none."""
    found = _FIND_CLOCK(text) if len(text) <= _LONGEST else None
    return found.span() if found else (len(text), len(text))


def zone_in(clock: str) -> str | None:
    return match["zone"] if (match := _CLOCK(clock)) else None


def iso_clock(text: str, home: tzinfo) -> str:
    # Fewer bare digits could be hours and minutes, or minutes and seconds.
    if not (match := _CLOCK(text.zfill(6) if text.isdigit() else text)) or not (
        len(text) > 4 or not text.isdigit()
    ):
        raise ValueError("is not a time of day such as 15:04")
    hour, half = int(match["hour"]), (match["half"] or match["early"] or "").lower()
    if half and hour <= 12:
        hour = hour % 12 + (12 if half in ("p", "μ", *_HALF.split("|")[3:]) else 0)
    offset = ""
    if match["zone"]:
        offset = f"{datetime(2000, 1, 1, tzinfo=zone_written(match['zone'], home)):%z}"
    return f"{hour:02}:{match['minute']}:{match['second'] or '00'}.{match['fraction'] or 0}{offset}"


@lru_cache(maxsize=8192)
def readings(text: str) -> dict[str, date | None]:
    """The day under each order that its shape allows, or None where there is no such day."""
    if len(text) > _LONGEST:
        return {}
    text = _FILLER.sub(" ", re.sub(r"(?<=\d)[年月년월] ?", "/", text.casefold()))
    parts = re.findall(r"[0-9]+|[^0-9\s.,/:@_-]+", text)
    for edge in (0, -1):
        if len(parts) in (2, 4) and not parts[edge].isdigit() and is_weekday(parts[edge]):
            del parts[edge]
    shape = "".join(
        {1: "n", 2: "n", 4: "Y", 8: "D"}.get(len(part), "?") if part.isdigit() else "M"
        for part in parts
    )
    if shape == "D" and parts[0][:2] in ("19", "20"):
        return dict.fromkeys(DATE_ORDERS, _day(parts[0][:4], parts[0][4:6], parts[0][6:]))
    if "M" not in shape and not _NUMERIC_DAY(text):
        return {}
    layouts = {
        **dict.fromkeys(("Ynn", "YMn"), ("ymd",) * 3),
        **dict.fromkeys(("MnY", "Mnn"), ("mdy",) * 3),
        "nMY": ("dmy",) * 3,
        "nMn": ("dmy", "dmy", "ymd"),
        "nnY": ("dmy", "mdy"),
        "nnn": DATE_ORDERS,
    }.get(shape, ())
    found = {}
    for order, layout in zip(DATE_ORDERS, layouts, strict=False):
        year, month, day = (parts[layout.index(letter)] for letter in "ymd")
        if len(year) > 1 and (month.isdigit() or (len(month) > 2 and month_named(month))):
            found[order] = _day(year, month, day)
    # 20-00-00 is a sort code.
    return {} if shape == "nnn" and "-" in text and not any(found.values()) else found


def _day(year: str, month: str, day: str) -> date | None:
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000  # as POSIX has it
    try:
        number = int(month) if month.isdigit() else month_named(month) or 0
        return date(century + int(year), number, int(day))
    except ValueError:
        return None


def fitting_orders(days: Collection[str]) -> tuple[str, ...]:
    """The orders in which the most of these days can be read."""
    counts = {order: sum(bool(readings(day).get(order)) for day in days) for order in DATE_ORDERS}
    return tuple(order for order, count in counts.items() if count == max(counts.values()))


def likely_orders(days: Collection[str], orders: Sequence[str]) -> tuple[str, ...]:
    """Whether a short year is first or last: in the wrong place, each day is another year."""
    last = tuple(order for order in orders if order != "ymd")
    read = {o: [at for day in days if (at := readings(day).get(o))] for o in orders}
    if not last or not read.get("ymd") or read["ymd"] == read[last[0]]:
        return tuple(orders)
    spans = {order: (max(dates) - min(dates)).days for order, dates in read.items()}
    first_span, last_span = spans["ymd"], min(spans[order] for order in last)
    if 4 * first_span < last_span and last_span > 365:
        return ("ymd",)
    recent = max(read[last[0]]) < max(read["ymd"]) <= date.today()
    in_digits = all(re.match(r"\d\d[/-]\d", day) for day in days)
    return tuple(orders) if recent and in_digits and 4 * last_span >= first_span else last


def iso_day(text: str, orders: Callable[[], Sequence[str]]) -> str:
    """`orders` is called only if it matters. Text in no known spelling is left as it is."""
    if not (found := readings(text)):
        return text.strip()
    days = set(found.values())
    if len(days) > 1:
        allowed = orders()
        if "." in text and "dmy" in allowed:  # nobody puts dots month first
            allowed = ["dmy"] if found.get("dmy") else allowed
        days = {found.get(order) for order in allowed} - {None}
        if len(days) > 1 or not allowed:
            first = "day first, month first or year" if "ymd" in allowed else "day first or month"
            choices = "dmy, mdy or ymd" if "ymd" in allowed else "dmy or mdy"
            raise ValueError(f"could be {first} first; give --date-order {choices}")
        if not days and any(found.values()):
            raise ValueError(
                f"does not fit the date order {allowed[0]}; correct it, or set --date-order"
            )
    if not (day := next(iter(days), None)):
        raise ValueError(values.NOT_TIME)
    return day.isoformat()


def iso_formatted(text: str, layout: str) -> str | None:
    """By a `strptime` layout, or None if the text does not follow it."""
    try:
        return datetime.strptime(text, layout).isoformat()
    except (ValueError, re.error):
        return None


def instant(value: object, spelling: Spelling, zone: tzinfo, home: tzinfo) -> float:
    """As `values.instant`, but in the training file's spelling too."""
    if isinstance(value, str):
        value = text = values.present(value)
        if text and len(text) > _LONGEST:
            raise ValueError(values.NOT_TIME)
        if text is None or (spelling.undated and re.match(UNDATED, text)):
            return math.nan
        if spelling.time_format and (iso := iso_formatted(text, spelling.time_format)):
            with suppress(ValueError):
                value = datetime.fromisoformat(text) if text[4:5] == "-" else None
            if isinstance(value, datetime) and value != datetime.fromisoformat(iso):
                raise ValueError("could be ISO 8601 or in the model's own time format")
            return values.instant(iso, zone)
    if spelling.day_numbers:
        with suppress(ValueError):
            days = values.number(value.replace(",", ".") if isinstance(value, str) else value)
            if SERIAL_1970 <= days <= SERIAL_2100:
                since = timedelta(milliseconds=round((days - SERIAL_1970) * 86_400 * 1000))
                value = datetime(1970, 1, 1) + since
    try:
        return values.instant(value, zone)
    except ValueError:
        if not isinstance(value, str):
            raise
    start, end = clock_span(value)
    day = iso_day(f"{value[:start]} {value[end:]}", lambda: spelling.date_orders)
    return values.instant(
        f"{day}T{iso_clock(value[start:end], home)}" if end > start else day, zone
    )


def at_clock(day: object, clock: object, spelling: Spelling, zone: tzinfo, home: tzinfo) -> float:
    """A date, and a time of day from another column."""
    if (written := None if clock is None else values.present(str(clock))) is None:
        return instant(day, spelling, zone, home)
    if isinstance(day, datetime):
        day = day.date()
    if math.isnan(seconds := instant(day, spelling, UTC, home)):
        return seconds
    midnight = date(1970, 1, 1) + timedelta(seconds // 86_400)
    return values.instant(f"{midnight}T{iso_clock(written, home)}", zone)
