"""Model files of earlier formats, as pure functions from one format's payload to the next's.

They run before decoding, so nothing else knows that an earlier format existed.
"""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

Tree = dict[str, Any]


def _from_format_1(payload: bytes) -> bytes:
    arrays = safetensors.numpy.load(payload)
    model = json.loads(arrays["manifest"].tobytes())
    model["label_delay"] = model["categories"] = None
    _without_spellings(model)
    for scorer in _scorers(model):
        scorer["blend"]["logistic"] = scorer["blend"].pop("lesson")
        scorer["boosting"] = scorer["odds"] = None
        _harmonic_mean(scorer["blend"], arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(model).encode(), np.uint8)
    return safetensors.numpy.save(arrays)


def _harmonic_mean(blend: Tree, arrays: Tree) -> None:
    """Format 1 took the harmonic mean of p-values, on their trend from 10% to 1%."""
    name = f"{blend['tails']}.weights"
    arrays[name] = np.ones(len(arrays[blend["tails"]]))
    blend.update(weights=name, softness=1.0, trend_from=math.log(100), trend_over=math.log(10))


def _without_spellings(model: Tree) -> None:
    model["provenance"]["options"] = ""
    schema = model["population"]["schema"]
    schema["id_inferred"] = False
    for field in schema["fields"]:
        field.update(qualifier=None, spelling=None)


def _scorers(model: Tree) -> list[Tree]:
    return [model["plain"], *([model["history"]["scorer"]] if model["history"] else [])]


# By the format that each one reads.
MIGRATIONS: dict[int, Callable[[bytes], bytes]] = {1: _from_format_1}
