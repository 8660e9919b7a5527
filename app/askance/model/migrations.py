"""Model files of earlier formats, as pure functions from one format's payload to the next's.

They run before decoding, so nothing else knows that an earlier format existed.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

Tree = dict[str, Any]


def _from_format_1(payload: bytes) -> bytes:
    arrays = safetensors.numpy.load(payload)
    model = json.loads(arrays["manifest"].tobytes())
    for scorer in _scorers(model):
        scorer["blend"]["logistic"] = scorer["blend"].pop("lesson")
    arrays["manifest"] = np.frombuffer(json.dumps(model).encode(), np.uint8)
    return safetensors.numpy.save(arrays)


def _scorers(model: Tree) -> list[Tree]:
    return [model["plain"], *([model["history"]["scorer"]] if model["history"] else [])]


# By the format that each one reads.
MIGRATIONS: dict[int, Callable[[bytes], bytes]] = {1: _from_format_1}
