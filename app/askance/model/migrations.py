"""Model files of earlier formats, as pure functions from one format's payload to the next's.

They run before decoding, so nothing else knows that an earlier format existed.
"""

import json
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors.numpy

from askance.features.catalogue import Kind
from askance.history.migrations import record_from_format_1
from askance.history.packing import DamagedRecordError

Tree = dict[str, Any]


def _from_format_1(payload: bytes) -> bytes:
    arrays = safetensors.numpy.load(payload)
    model = json.loads(arrays["manifest"].tobytes())
    model["label_delay"] = model["tree_features"] = None
    _without_spellings(model)
    model["population"]["schema"].update(venues=[], risk_delay=None)
    if model["history"]:
        _judged_on_the_ring(model["history"]["habits"], model["population"]["schema"], arrays)
        model["history"].update(risk=None, frauds="model.history.frauds")
        arrays["model.history.frauds"] = np.empty(0, np.uint64)
        _migrate_seed(model["history"]["seed"], arrays)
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


def _judged_on_the_ring(habits: Tree, schema: Tree, arrays: Tree) -> None:
    """Format 1 had one list of features, each of which saw an entity's last 32 payments."""
    roles = [field["role"] for field in schema["fields"]]
    first, entities, priced = roles.index("entity"), range(roles.count("entity")), "amount" in roles
    tags = min(len(roles) - first - 1, 12)
    windows = range(2 if schema["dates_only"] else 0, 4)
    features = []
    for entity in entities:
        field = first + entity
        if priced:
            features.append((Kind.AMOUNT_FOR_ENTITY, 0, entity, 0))
            features.append((Kind.SPEND, field, entity, windows[0]))
        features += [(Kind.COUNT, field, entity, window) for window in windows]
        if not schema["dates_only"]:
            features.append((Kind.GAP, field, entity, 0))
            features.append((Kind.HOUR_FOR_ENTITY, len(roles) - 1, entity, 0))
        features += [(Kind.COUNTERPARTS, field, entity, at) for at in entities if at != entity]
    features += [(Kind.NOVELTY, first + tag, 0, tag) for tag in range(len(entities) == 1, tags)]
    habits["trusted_days"] = 28
    for name, values in {
        "features": np.array([(*feature, True) for feature in features], np.int64),
        "measures": np.pad(arrays[habits["measures"]], ((0, 0), (0, 1))),
        "lavish": np.array([1e4, 2e4]),  # no amount reaches these
        "users": np.zeros(tags),
    }.items():
        habits[name] = f"model.history.habits.{name}"
        arrays[habits[name]] = values


def _migrate_seed(seed: Tree, arrays: Tree) -> None:
    stored, spans = arrays[seed["records"]].tobytes(), pairwise(arrays[seed["starts"]].tolist())
    try:
        records = [record_from_format_1(stored[start:end]) for start, end in spans]
    except DamagedRecordError:
        raise ValueError("its history is damaged") from None
    arrays[seed["starts"]] = np.cumsum([0, *map(len, records)])
    arrays[seed["records"]] = np.frombuffer(b"".join(records), np.uint8)


def _scorers(model: Tree) -> list[Tree]:
    return [model["plain"], *([model["history"]["scorer"]] if model["history"] else [])]


# By the format that each one reads.
MIGRATIONS: dict[int, Callable[[bytes], bytes]] = {1: _from_format_1}
