"""The model file: a short header, then a safetensors payload. Nothing in it is executable.

    8 bytes   b"ASKANCE\\n"
    4 bytes   format version, little-endian
    32 bytes  SHA-256 of the payload
    payload   arrays by dotted path, and "manifest": the JSON tree that refers to them

The tree mirrors the model's dataclasses, whose constructors check it. Renaming or adding a field
therefore changes the format, and needs a new version and a step in `migrations.py`.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from askance.atomic import replacing
from askance.detectors import DETECTORS, Detector
from askance.errors import AskanceError, require
from askance.kernels.arrays import Array
from askance.model.migrations import MIGRATIONS

FORMAT = 2
_MAGIC = b"ASKANCE\n"
_HEADER = len(_MAGIC) + 4 + 32
_DTYPES = {"BOOL": "?", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}

Stored = TypeVar("Stored")
_hints = cache(get_type_hints)


def payload_of(model: object) -> bytes:
    arrays: dict[str, Array] = {}
    manifest = json.dumps(_encode(model, "model", arrays), allow_nan=False).encode()
    return safetensors.numpy.save({"manifest": np.frombuffer(manifest, np.uint8), **arrays})


def version_of(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:8]


def is_model_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def write(payload: bytes, path: Path) -> None:
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            file.write(_MAGIC + FORMAT.to_bytes(4, "little") + hashlib.sha256(payload).digest())
            file.write(payload)
    except OSError as error:
        raise AskanceError(f"cannot write {path}: {error.strerror}") from None


def read(path: Path, kind: type[Stored]) -> tuple[Stored, str]:
    """The stored object and its version."""
    payload, version = read_payload(path, lambda size: memoryview(bytearray(size)))
    return decode(payload, kind, path), version


def read_payload(path: Path, room: Callable[[int], memoryview]) -> tuple[memoryview, str]:
    """The checked payload, in today's format and in memory that `room` gives, and its version."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER)
            require(header.startswith(_MAGIC), f"{path} is not an Askance model file")
            payload = room(max(os.fstat(file.fileno()).st_size - _HEADER, 1))
            file.readinto(payload)
    except OSError as error:
        raise AskanceError(f"cannot read {path}: {error.strerror}") from None
    written = int.from_bytes(header[len(_MAGIC) : -32], "little")
    require(
        written <= FORMAT,
        f"{path} has format {written}, from a later release; this one reads up to {FORMAT}. "
        "Upgrade Askance",
    )
    digest = hashlib.sha256(payload).digest()
    require(
        written and digest == header[-32:],
        f"{path} fails its checksum: it is truncated or has been edited",
    )
    for earlier in range(written, FORMAT):
        with _refusing(path):
            migrated = MIGRATIONS[earlier](bytes(payload))
        payload = room(len(migrated))
        payload[:] = migrated
    return payload, digest.hex()[:8]


def decode(payload: memoryview, kind: type[Stored], source: object) -> Stored:
    """Its arrays are views of the payload, where safetensors' own reader would copy them."""
    with _refusing(source):
        start, arrays = 8 + int.from_bytes(payload[:8], "little"), {}
        for name, told in json.loads(bytes(payload[8:start])).items():
            first, last = told["data_offsets"]
            values = np.frombuffer(payload[start:][first:last], _DTYPES[told["dtype"]])
            arrays[name] = values.reshape(told["shape"])
        stored: Stored = _decode(json.loads(arrays["manifest"].tobytes()), kind, arrays)
        return stored


@contextmanager
def _refusing(source: object) -> Iterator[None]:
    try:
        yield
    except (
        SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise AskanceError(f"{source} is not a valid model: {error}") from None


def _encode(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[path] = np.ascontiguousarray(value)
        return path
    if isinstance(value, tuple):
        return [_encode(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
    if is_dataclass(value):
        tree = {"detector": value.name} if isinstance(value, Detector) else {}
        for field in fields(value):
            tree[field.name] = _encode(getattr(value, field.name), f"{path}.{field.name}", arrays)
        return tree
    return value.item() if isinstance(value, np.generic) else value


def _decode(tree: Any, kind: Any, arrays: dict[str, Array]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if hasattr(origin, "__value__"):  # from NumPy 2.5, NDArray is made by a `type` statement
        origin = get_origin(origin.__value__)
    if origin is UnionType:
        return None if tree is None else _decode(tree, arguments[0], arrays)
    if origin is np.ndarray:
        return arrays[tree]
    if origin is tuple:
        return tuple(_decode(item, arguments[0], arrays) for item in tree)
    if kind is Detector:
        kind = DETECTORS[tree["detector"]]
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _hints(kind)
        return kind(
            *(_decode(tree[field.name], hints[field.name], arrays) for field in fields(kind))
        )
    valid = (
        tree in arguments
        if origin is Literal
        else type(tree) in (kind, int if kind is float else kind)
    )
    require(valid, "the manifest holds a value of the wrong type")
    return float(tree) if kind is float else tree
