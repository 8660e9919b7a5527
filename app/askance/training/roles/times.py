"""Choosing the columns that say when a payment happened, and in which zone."""

import re
from contextlib import suppress
from datetime import tzinfo
from itertools import chain

import numpy as np

from askance.errors import AskanceError
from askance.features.schema import Field, zone_named
from askance.kernels.arrays import Floats
from askance.tables.dates import split
from askance.tables.instants import DAY, UTC
from askance.tables.locales import place_using, zone_written
from askance.tables.table import Chunk
from askance.tables.written_times import zone_in
from askance.training.roles import vocabulary as known
from askance.training.roles.guesses import mostly
from askance.training.roles.roles import IGNORED, Guess, Guesses, Roles, guessed
from askance.training.roles.vocabulary import words

_OWN = known.TIME | known.OWN
# Dates this close together are steps of one payment: made, booked, settled.
_SAME_PAYMENT = 10 * DAY
_LIFETIME = 15 * 365 * DAY
_ZONE_IN_NAME = re.compile(
    r"(?<![A-Za-z])(?:(?:UTC|GMT) ?[+-]\d\d?(?::?\d\d)?|[A-Z]\w+/[A-Z][\w/]+|(?i:utc|gmt)"
    r"|[A-Z]{2,4}T|MSK)(?![A-Za-z])|(?<=[a-z])(?:UTC|Utc)$|(?<=\()[ECMP]T(?=\))"
)
_LOOKS_LIKE_ZONE = r"^(?:[A-Z]{3,5}|[A-Z]\w+/[\w/+-]+|(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?)$"


def choose_time(roles: Roles, guesses: Guesses, sample: Chunk, timezone: str | None) -> None:
    roles.timezone = timezone or "UTC"
    times, clocks, *parts = (
        guessed(guesses, role) for role in ("time", "clock", *known.DATE_PARTS)
    )
    for column in chain(times, clocks, *parts):
        guesses[column] = Guess(IGNORED, "another date or time, or part of one; --time chooses")
    time = roles.having("time")
    if not time and (chosen := _best(times, clocks, parts, sample, zone_named(roles.timezone))):
        time = roles.use(chosen, "time", "holds dates or times")
        for column in chosen:
            del guesses[column]
    if time:
        names = _settle_zone(roles, time, guesses, sample)
        roles.timezone = timezone or place_using(names) or "UTC"
    unread = guessed(guesses, "unread time")
    if time and len(time.columns) == 1 and not _has_hours(_seconds(time.name, sample, UTC)):
        roles.notes += [
            f"'{column}' looks like times of day in a spelling that is not known, so the model has "
            "dates only. Export them as 15:04."
            for column in unread
            if mostly(sample.text(column), r"^\D{0,9}\d\d?:\d\d(?::\d\d)?\D{0,9}$")
        ]
    elif unread and not time:
        roles.notes.append(
            f"'{unread[0]}' looks like dates in a spelling that is not known, so the model has no "
            "time. Describe it with --time-format, as in %d%m%Y."
        )


def holds_zones(column: str, sample: Chunk) -> bool:
    name = set(words(column))
    text = sample.text(column).drop_nulls()
    if name & {"timezone", "tz", "zeitzone"} or name >= {"time", "zone"}:
        return text.str.contains(r"\p{L}|[+-]\d\d").any()
    if text.is_empty() or not text.str.contains(_LOOKS_LIKE_ZONE).all():
        return False
    return bool(name & {"zone", "offset"}) or all(place_using([name]) for name in text.unique())


def _best(
    times: list[str], clocks: list[str], parts: list[list[str]], sample: Chunk, home: tzinfo
) -> tuple[str, ...]:
    seconds = {column: _seconds(column, sample, home) for column in times}

    def unlike_the_time(column: str) -> tuple[bool, bool, bool, int, str]:
        given = seconds[column][~np.isnan(seconds[column])]
        sparse = 2 * sample.text(column).null_count() > len(sample)
        long = bool(len(given) and np.ptp(given) > _LIFETIME)
        return sparse, not set(words(column)) <= _OWN, long, -len(np.unique(given)), column

    date = [min(times, key=unlike_the_time)] if times else []
    for other in times:
        # The later steps are known only afterwards, and often have no time of day.
        lead = seconds[date[0]] // DAY - seconds[other] // DAY
        if np.mean((lead >= 0) & (lead * DAY < _SAME_PAYMENT)) > 0.9 and np.nansum(lead) > 0:
            keeps_hours = _has_hours(seconds[other]) or not _has_hours(seconds[date[0]])
            date = [other] if keeps_hours else date
    joined = [part[0] for part in parts if part]
    # `Acct Open Date` is no better than Year, Month and Day.
    if not (date and set(words(date[0])) <= _OWN) and _make_dates(joined, sample):
        date = joined
    if not date or not clocks or (len(date) == 1 and _has_hours(seconds[date[0]])):
        return tuple(date)
    own = _OWN | set(words(date[0]))
    return *date, min(clocks, key=lambda clock: (len(set(words(clock)) - own), clock.casefold()))


def _seconds(column: str, sample: Chunk, home: tzinfo) -> Floats:
    """A column that cannot be read is reported only if it is chosen."""
    with suppress(AskanceError):
        return sample.instants([column], home)
    return np.full(len(sample), np.nan)


def _has_hours(seconds: Floats) -> bool:
    """Local midnights fall at two times of day in UTC: summer's and winter's."""
    return len(np.unique(seconds[~np.isnan(seconds)] % DAY)) > 2


def _make_dates(parts: list[str], sample: Chunk) -> bool:
    """Not so where the day is of the week or the year, or the month is when a card expires."""
    if len(parts) < 3:
        return False
    try:
        sample.instants(parts, UTC)
    except AskanceError:
        return False
    return bool((sample.numbers(parts[2]) > 7).any()) or sample.keys(parts[1]).n_unique() == 1


def _settle_zone(roles: Roles, time: Field, guesses: Guesses, sample: Chunk) -> set[str]:
    """Join a zone in a column or in the header to the time. Returns the zones that are named."""
    clocks = split(sample.text(time.columns[-1]))[1].drop_nulls()
    shapes = clocks.str.replace_all(r"[0-9]", "0").unique()
    inline = {zone for clock in shapes if (zone := zone_in(clock))}
    has_hours = len(clocks) > 0 and (len(time.columns) > 1 or clocks.n_unique() > 1)
    named = next(filter(None, map(_zone_in_name, time.columns)), None)
    # A customer's or a device's zone is not that of the time.
    columns = [
        column
        for column in guessed(guesses, "category", "currency")
        if not set(words(column)) & (known.ENTITY | {"browser", "billing", "shipping"})
        and holds_zones(column, sample)
    ]
    if not time.qualifier and columns and not named and not inline:
        time = roles.amend(time, columns[0])
        roles.tell((columns[0],), "time", f"the zone of {time.name}")
        del guesses[columns[0]]
    if time.qualifier:
        return set(sample.text(time.qualifier).drop_nulls().unique())
    if named and has_hours and not inline:
        roles.amend(time, zone=named)
        told = roles.told[time.columns[0]]
        roles.tell(time.columns, "time", f"{told.why}, in {named} as the header says")
        return {named}
    return inline


def _zone_in_name(column: str) -> str | None:
    """A header's PST or PT stands for the place, all year round."""
    if not (match := _ZONE_IN_NAME.search(column)):
        return None
    name = match[0].upper() if len(match[0]) == 3 else match[0]
    if name in ("UTC", "GMT"):
        return "UTC"
    with suppress(ValueError):
        place = place_using([name]) or place_using([f"{name[0]}DT"] * (len(name) == 2))
        zone_written(place or name, UTC)
        return place or name
    # Reading will ask for --timezone.
    return name if name in ("CST", "IST") or f"({name})" in column else None
