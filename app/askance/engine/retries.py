"""Telling new payments from retries, for requests, files and replays alike."""

from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)

# A fingerprint starts with this many bytes that stand for the model's fields. The rest stands for
# a payment's values.
FIELDS_BYTES = 4


class Sorting(NamedTuple, Generic[Key]):
    fresh: list[int]
    repeats: dict[int, Key]  # for each retry, the first of its keys that was known
    conflicts: list[int]  # rows that reuse a key with other values


def sort_out(
    keys: Sequence[Sequence[Key]], fingerprints: Sequence[bytes], known: dict[Key, bytes]
) -> Sorting[Key]:
    """Rows in order of arrival, each with its retry keys. `known` holds the fingerprint under each
    key met so far, and gains these rows'."""
    found: Sorting[Key] = Sorting([], {}, [])
    is_new = known.keys().isdisjoint
    for row, (own, fingerprint) in enumerate(zip(keys, fingerprints, strict=True)):
        if is_new(own):
            found.fresh.append(row)
            for key in own:
                known[key] = fingerprint
            continue
        earlier = [key for key in own if key in known]
        if not all(_same(known[key], fingerprint) for key in earlier):
            found.conflicts.append(row)
            continue
        found.repeats[row] = earlier[0]
        for key in own:
            known.setdefault(key, fingerprint)
    return found


def _same(earlier: bytes, fingerprint: bytes) -> bool:
    """After a change of model the fields differ, and the values cannot be compared."""
    return earlier == fingerprint or earlier[:FIELDS_BYTES] != fingerprint[:FIELDS_BYTES]
