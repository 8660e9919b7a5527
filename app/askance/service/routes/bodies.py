"""Parsing request bodies, a large one piece by piece so that it holds up nobody."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic_core import from_json

from askance.kernels.arrays import Bytes, Ints
from askance.kernels.compiled import kernel
from askance.service import limits
from askance.service.batcher import ROUND_ROWS
from askance.service.problems import Problem

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b'"\\,{}'


def parse(body: bytes) -> Any:
    """NaN and the infinities parse, so that the field that holds one can be named."""
    try:
        return from_json(body.removeprefix(BOM_UTF8))
    except ValueError as error:  # its message gives a position and no content
        raise Problem(400, f"the body is not valid JSON, or nests too deeply: {error}") from None


def is_array(body: bytes) -> bool:
    return body.removeprefix(BOM_UTF8).lstrip().startswith(b"[")


def array_pieces(body: bytes) -> tuple[int, Iterator[list[Any]]]:
    """How many items a JSON array has, and the items, a round's worth at a time."""
    body = body.removeprefix(BOM_UTF8).strip()
    if not (body.startswith(b"[") and body.endswith(b"]")):
        raise Problem(422 if body.startswith(b"{") else 400, "a batch must be a JSON array")
    cuts, items = _cuts(np.frombuffer(body, np.uint8), ROUND_ROWS, limits.BATCH_ROWS)
    if items > limits.BATCH_ROWS:
        raise Problem(413, f"a batch may hold at most {limits.BATCH_ROWS:,} items")
    return items, _pieces(body, cuts, items)


def _pieces(body: bytes, cuts: Ints, items: int) -> Iterator[list[Any]]:
    for start, end in pairwise(cuts.tolist()):
        try:
            piece = from_json(b"[%b]" % body[start + 1 : end])
        except ValueError:
            piece = None
        if piece is None or (not piece and items > 1):
            raise Problem(
                400, f"the body is not valid JSON, or nests too deeply, after byte {start}"
            )
        yield piece


@kernel
def _cuts(body: Bytes, every: int, most: int) -> tuple[Ints, int]:
    """The positions of the brackets and of every so-manyth top-level comma, and the item count."""
    cuts = np.zeros(most // every + 3, np.int64)
    found, items, depth, at = 1, 1, 0, 1
    while at < len(body) - 1 and items <= most:
        byte = body[at]
        if byte == _QUOTE:
            at += 1
            while at < len(body) and body[at] != _QUOTE:
                at += 1 + (body[at] == _BACKSLASH)
        elif byte | 0x20 == _OPEN:  # a brace or a bracket
            depth += 1
        elif byte | 0x20 == _CLOSE:
            depth -= 1
        elif depth == 0 and byte == _COMMA:
            if items % every == 0:
                cuts[found] = at
                found += 1
            items += 1
        at += 1
    cuts[found] = len(body) - 1
    return cuts[: found + 1], items
