# ruff: noqa: RUF001
"""The names of months, currencies and time zones, from CLDR (through Babel) and the tz database.

Nothing is loaded until a cell needs it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

Meaning = TypeVar("Meaning")

# Not Croatian, whose months have the names of other months in Polish and Czech.
_LOCALES = (
    "en_US en_ZA en_KE fr_FR de_DE es_ES es_PE pt_BR it_IT nl_NL ca_ES sv_SE da_DK nb_NO fi_FI "
    "is_IS et_EE lv_LV lt_LT pl_PL cs_CZ sk_SK sl_SI hu_HU ro_RO bg_BG el_GR ru_RU uk_UA tr_TR "
    "id_ID ms_MY he_IL ar_AE hi_IN"
)
# In common use, but not in CLDR.
_INFORMAL_UNITS = {
    **{"US$": "USD", "C$": "CAD", "AU$": "AUD", "Rs": "INR", "TL": "TRY", "Fr": "CHF"},
    **{"円": "JPY", "元": "CNY", "원": "KRW", "руб": "RUB", "грн": "UAH", "lei": "RON"},
}
_OFFSET = re.compile(r"(?i)(?:(?:utc|gmt) ?)?([+-])([01]?\d):?([0-5]\d)?(?::(\d\d))?").fullmatch
_UNKNOWN_ZONE = (
    "has a time zone that is unknown or ambiguous; train with --timezone, such as "
    "America/Chicago, and if that does not settle it, --ignore the zone's column"
)


def folded(text: str) -> str:
    """Without letter case, accents or a final point."""
    letters = unicodedata.normalize("NFKD", text.casefold().rstrip("."))
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))


def month_named(word: str) -> int | None:
    word = folded(word)
    return _calendar("months", "en").get(word) or _calendar("months", _LOCALES).get(word)


def is_weekday(word: str) -> bool:
    word = folded(word)
    return word in _calendar("days", "en") or word in _calendar("days", _LOCALES)


@cache
def _calendar(unit: str, locales: str) -> dict[str, int]:
    """Each name's number, and each beginning's that belongs to one alone."""
    names = [
        (folded(name), number)
        for locale in _load(locales)
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in getattr(locale, unit)[context][width].items()
    ]
    if unit == "days":  # only ever skipped, so it does not matter which is meant
        return {name[:end]: 0 for name, _ in names for end in range(2, len(name) + 1)}
    starts = ((name[:end], number) for name, number in names for end in range(3, len(name)))
    return _unambiguous(starts) | _unambiguous(names)


@cache
def currency_codes() -> frozenset[str]:
    return frozenset(_cldr("all_currencies")) - {"XXX"}


@lru_cache(maxsize=1024)
def currency_named(unit: str) -> str | None:
    """The code for a sign or code. A sign that several currencies share stands for itself."""
    unit = unit.rstrip(".")
    if unit in currency_codes():
        return unit
    if known := _INFORMAL_UNITS.get(unit) or _english_signs().get(unit):
        return known
    is_sign = len(unit) <= 4 and "Sc" in map(unicodedata.category, unit)
    return _local_signs().get(unit) or (unit if is_sign else None)


@cache
def _english_signs() -> dict[str, str]:
    return {sign: code for code, sign in next(_load("en")).currency_symbols.items()}


@cache
def _local_signs() -> dict[str, str]:
    from babel.numbers import get_territory_currencies

    signs = [
        (locale.currency_symbols.get(code, code).rstrip("."), code)
        for locale in _load(_LOCALES)
        for code in get_territory_currencies(locale.territory)[:1]
    ]
    return {sign: sign for sign, _ in signs} | _unambiguous(signs)


@lru_cache(maxsize=1024)
def zone_written(text: str, home: tzinfo) -> tzinfo:
    """A place, an offset or an abbreviation. `home` settles one that has several meanings."""
    if text.upper() in ("Z", "UTC", "GMT"):
        return ZoneInfo("UTC")
    if match := _OFFSET(text):
        offset = timedelta(0, 3600 * int(match[2]) + 60 * int(match[3] or 0) + int(match[4] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    if place := _place_named(text):
        return ZoneInfo(place)
    offsets = {names[text] for names in _abbreviations().values() if text in names}
    if len(offsets) != 1 or text in _names_in(home):
        offsets = {offset for name, offset in _names_at_home(home).items() if name == text}
    if not offsets:
        raise ValueError(_UNKNOWN_ZONE)
    return timezone(offsets.pop())


def place_using(names: Collection[str]) -> str | None:
    """The best-known place whose clocks go by all these names, unless they are ambiguous."""
    if len(names) == 1 and (place := _place_named(next(iter(names)))):
        return place
    places = {place: own for place, own in _abbreviations().items() if set(names) <= set(own)}
    meanings = {tuple(own[name] for name in names) for own in places.values()}
    return next(iter(places)) if names and len(meanings) == 1 else None


def _place_named(text: str) -> str | None:
    """From America/New_York, New York, Eastern Standard Time or Eastern Time (US & Canada)."""
    if text in ("Z", "UTC", "GMT"):
        return "UTC"
    if text.isupper():
        return None
    name = re.sub(r"\(.*?\)|(Standard |Daylight )?Time", "", text).strip()
    city = "/" + name.replace(" ", "_")
    main: str | None = _cldr("windows_zone_mapping").get(f"{name} Standard Time")
    places = (place for place in _places() if f"/{place}".endswith(city) and "/" in place)
    return main or min(places, default=None)


@cache
def _abbreviations() -> dict[str, dict[str, timedelta]]:
    """Of one place for each of the world's main zones, the most widely used first."""
    main = _cldr("windows_zone_mapping")
    # Havana alone gives CDT a second meaning.
    found = {
        main[title]: _names_in(ZoneInfo(main[title]))
        for title in sorted(main, key=lambda title: (not _is_main(title), title))
        if main[title] in _places() and main[title] != "America/Havana"
    }
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def _is_main(title: str) -> bool:
    return bool(re.fullmatch(r"(Eastern|Central|Mountain|Pacific|GMT|FLE) Standard Time", title))


@cache
def _names_in(zone: tzinfo) -> dict[str, timedelta]:
    return {at.tzname() or "": at.utcoffset() or timedelta() for at in _seasons(zone)}


@cache
def _names_at_home(zone: tzinfo) -> dict[str, timedelta]:
    """Also the names that only locals use, such as SGT and MESZ."""
    from babel import Locale, UnknownLocaleError
    from babel.dates import get_timezone_name

    names, territory = {}, _cldr("zone_territories").get(str(zone))
    for language in ("en", "und") if territory else ():
        try:
            locale = Locale.parse(f"{language}_{territory}")
        except UnknownLocaleError:
            continue
        for at in _seasons(zone):
            names[get_timezone_name(at, "short", locale=locale)] = at.utcoffset() or timedelta()
    return names | _names_in(zone)


def _seasons(zone: tzinfo) -> list[datetime]:
    return [datetime(2025, month, 15, tzinfo=zone) for month in (1, 7)]


_places = cache(available_timezones)


def _cldr(table: Any) -> Any:
    from babel.core import get_global

    return get_global(table)


def _load(locales: str) -> Iterator[Any]:
    from babel import Locale

    return map(Locale.parse, locales.split())


def _unambiguous(pairs: Iterable[tuple[str, Meaning]]) -> dict[str, Meaning]:
    meanings = defaultdict(set)
    for name, meaning in pairs:
        meanings[name].add(meaning)
    return {name: found.pop() for name, found in meanings.items() if len(found) == 1}
