"""Servers' URLs, whose credentials must reach the server and nothing else."""

import re
from urllib.parse import quote

# The credentials end at the last @, since a password may hold any other character.
_PARTS = re.compile(r"(?s)([^:/]*://)(?:((?:(?![?&]\w*password=).)*)@)?(.*)").fullmatch


def is_url(where: str) -> bool:
    return "://" in where


def escaped(url: str) -> str:
    """The URL with its credentials percent-encoded, as parsers need them."""
    scheme, credentials, rest = _split(url)
    return f"{scheme}{quote(credentials, safe='%:')}@{rest}" if credentials else url


def without_credentials(url: str) -> str:
    scheme, _, rest = _split(url)
    return scheme + rest.partition("?")[0]


def _split(url: str) -> tuple[str, str, str]:
    found = _PARTS(url)
    return (found[1], found[2] or "", found[3]) if found else ("", "", "")
