"""Lengths of time as options spell them: 90s, 15m, 12h, 7d or 4w."""

import re

from askance.errors import AskanceError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def seconds(text: str, option: str) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])\s*", str(text).lower())
    if not found:
        raise AskanceError(f"{option} takes a number and a unit (s, m, h, d or w), such as 7d")
    return float(found[1]) * _UNITS[found[2]]
