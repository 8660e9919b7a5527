"""The files that a service runs on: the model, a shadow model and the policy.

The supervisor alone watches and checks them. It copies each into memory that its children map, so
that however many processes there are, a model is held once.
"""

import mmap
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from askance.engine.engine import Engine
from askance.engine.live.places import store_identity
from askance.engine.live.stored_records import rehearsed_facts
from askance.errors import AskanceError, require
from askance.features.from_json import now_where_absent
from askance.model import file
from askance.model.description import example
from askance.model.explanation import reasons
from askance.model.pipeline import Pipeline
from askance.policy.rules import Policy, parse_policy, read_policy
from askance.service.batcher import ROUND_ROWS
from askance.service.settings import Settings
from askance.service.telemetry.decision_counts import DecisionCounts
from askance.service.telemetry.drift_window import MOST_COLUMNS, DriftWindow
from askance.service.telemetry.logs import log
from askance.service.telemetry.shared_counters import Counters

Role = Literal["model", "shadow", "policy"]


class Copy(NamedTuple):
    """A file's checked content."""

    role: Role
    version: str
    written: float
    descriptor: int


@dataclass(frozen=True)
class Served:
    model: Pipeline
    written: float
    shadow: Pipeline | None = None
    policy: Policy | None = None
    policy_text: str | None = None

    def updated(self, copy: Copy, settings: Settings) -> "Served":
        """With that file in its place. Raises `AskanceError` if the rest does not fit it."""
        if copy.role == "shadow":
            return replace(self, shadow=_model_in(copy, settings))
        if copy.role == "model":
            served = replace(self, model=_model_in(copy, settings), written=copy.written)
        else:
            served = replace(self, policy_text=str(_mapped(copy), "utf-8"))
        if served.policy_text is None:
            return served
        policy = parse_policy(served.policy_text, served.model, str(settings.policy))
        return replace(served, policy=policy)


class WatchedFiles:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        given: dict[Role, Path | None] = {
            "model": settings.model,
            "shadow": settings.shadow,
            "policy": settings.policy,
        }
        self._paths = {role: path for role, path in given.items() if path}
        self._seen = {role: _signature(path) for role, path in self._paths.items()}
        self._refused: set[Role] = set()
        first = self._copy("model")
        self.served = Served(_model_in(first, settings), first.written)
        self._first = self.served.model.schema
        os.close(first.descriptor)
        for role in list(self._paths)[1:]:
            os.close(self._adopt(role).descriptor)
        self._check(self.served)

    def changed(self) -> bool:
        return any(_signature(path) != self._seen[role] for role, path in self._paths.items())

    def poll(self, send: Callable[[Copy], None], refuse: Callable[[Role], None]) -> None:
        for role, path in self._paths.items():
            if (signature := _signature(path)) != self._seen[role]:
                self._seen[role] = signature
                if not self._reload(role, send):
                    self._refused.add(role)
                    refuse(role)
                    continue
                self._refused.discard(role)
                # A model and a policy that need each other arrive one after the other.
                self._refused = {other for other in self._refused if not self._reload(other, send)}

    def _reload(self, role: Role, send: Callable[[Copy], None]) -> bool:
        what = "policy" if role == "policy" else "model"
        try:
            copy = self._adopt(role)
        except Exception as error:  # whatever is wrong with the new file, the old one serves on
            cause = str(error) if isinstance(error, AskanceError) else type(error).__name__
            details = {"cause": cause, "version": self.served.model.version}
            log.error(f"The new {what} file was refused; the old {what} serves on", extra=details)
            return False
        send(copy)
        os.close(copy.descriptor)
        version = (
            self.served.policy.version if role == "policy" and self.served.policy else copy.version
        )
        log.info(f"{what.title()} reloaded", extra={"path": self._paths[role], "version": version})
        return True

    def _adopt(self, role: Role) -> Copy:
        copy = self._copy(role)
        try:
            self._check(served := self.served.updated(copy, self._settings))
        except BaseException:
            os.close(copy.descriptor)
            raise
        self.served = served
        return copy

    def _copy(self, role: Role) -> Copy:
        path, descriptor = self._paths[role], _shared_memory()

        def room(size: int) -> memoryview:
            os.ftruncate(descriptor, size)
            return memoryview(mmap.mmap(descriptor, size))

        try:
            if role == "policy":
                text, version = read_policy(path).encode() + b"\n", ""
                room(len(text))[:] = text
            else:
                version = file.read_payload(path, room)[1]
        except BaseException:
            os.close(descriptor)
            raise
        return Copy(role, version, self._seen[role][-1] / 1e9, descriptor)

    def _check(self, served: Served) -> None:
        schema, first, shadow = served.model.schema, self._first, served.shadow
        require(
            schema.stateful == first.stateful
            and (not schema.stateful or store_identity(schema) == store_identity(first)),
            "its entities, id or secret do not fit the history in use; give it its own --state",
        )
        require(
            schema.id_columns or not first.id_columns,
            "it was trained without --id, so retries would count twice; retrain it, or restart",
        )
        require(
            not (shadow and shadow.history)
            or store_identity(shadow.schema) == store_identity(schema),
            "a shadow model must have the live model's entities and secret, or no entities",
        )
        rehearse(served)


def rehearse(served: Served) -> None:
    """Run every kernel that a request can reach, so that none pays for compiling."""
    engines = [Engine(served.model, served.policy), *map(Engine, filter(None, [served.shadow]))]
    for engine, rows in product(engines, (1, ROUND_ROWS)):  # large batches have their own kernels
        model = engine.model
        require(
            len(model.drift.limits) <= MOST_COLUMNS,
            f"a model with more than {MOST_COLUMNS - 1:,} features cannot be served",
        )
        batch = model.decoder.batch(model.decoder.rows([example(model)]) * rows)
        times, facts = (
            now_where_absent(batch),
            rehearsed_facts(model, batch) if model.schema.stateful else None,
        )
        model.drift.distances(np.zeros((1, len(model.drift.limits)), np.uint8))
        model.scorer.calibration.threshold(model.flag_rate)
        engine.decide(batch, times, None)
        if model.history:  # which of the two a payment gets depends on whether labels are coming
            for scorer in (model.history.scorer, model.scorer):
                model.score_with(scorer, batch, times, facts)
        decision = engine.decide(batch, times, facts if model.history else None)
        assert decision.scored
        reasons(model, decision.scored, 0)
        DecisionCounts(engine, Counters(), DriftWindow()).count(decision, [])
        for token in range(2, 10):  # enough to make the lists grow
            engine.lists.set(token, "block")


def _model_in(copy: Copy, settings: Settings) -> Pipeline:
    path = settings.shadow if copy.role == "shadow" else settings.model
    model = file.decode(_mapped(copy), Pipeline, path)
    model.__dict__["version"] = copy.version
    return model.with_flag_rate(settings.flag_rate)


def _mapped(copy: Copy) -> memoryview:
    return memoryview(mmap.mmap(copy.descriptor, 0, access=mmap.ACCESS_READ))


def _shared_memory() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("askance")
    with tempfile.TemporaryFile() as nameless:
        return os.dup(nameless.fileno())


def _signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return (0,)
    return status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns
