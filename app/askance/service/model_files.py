"""A model file as it is being served: loaded, warm, and replaced when the file changes."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np

from askance.engine.engine import Engine
from askance.engine.model import Model, load
from askance.errors import AskanceError, require
from askance.features.batch import events_of
from askance.features.from_json import Row, now_where_absent
from askance.history.entries import NAMES_BYTES, VALUES_BYTES
from askance.history.record import RECORD_FORMAT
from askance.history.seed import Replay
from askance.history.store import RECEIPT_KEY_BYTES
from askance.model.decision import Decision
from askance.model.description import example
from askance.model.explanation import reasons
from askance.service.telemetry.drift_window import MOST_COLUMNS
from askance.service.telemetry.logs import log


@dataclass(frozen=True, eq=False)
class ServedModel:
    model: Model
    written: float

    @cached_property
    def identity(self) -> bytes:
        """What a store must have been written for."""
        schema = self.model.schema
        entities = [field.name.casefold() for field in schema.entities]
        return "\n".join([str(RECORD_FORMAT), schema.key_id, *entities]).encode()

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model)

    def retry_key(self, kind: bytes, text: str) -> bytes:
        digest = self._key_hash.copy()
        digest.update(kind + text.encode(errors="surrogatepass"))
        return digest.digest()

    def fingerprint(self, row: Row, id_key: bytes) -> bytes:
        digest = self._values_hash.copy()
        digest.update(row.numbers + self._packer.pack(row.time, *row.tokens) + id_key)
        return self._names_hash + digest.digest()

    def rehearse(self) -> Decision:
        """Run every kernel that a request can reach, so that none pays for compiling."""
        model, schema = self.model, self.model.schema
        batch = model.decoder.batch([model.decoder.row(example(model))] * 2)
        times, facts = now_where_absent(batch), None
        if schema.stateful:
            facts = Replay(len(schema.entities)).observe(events_of(schema, batch, times))
        model.drift.distances(np.zeros((1, len(model.drift.limits)), np.uint8))
        model.scorer.calibration.threshold(model.flag_rate)
        model.score_batch(batch, times, None)
        decision = self.engine.decide(batch, times, facts if model.history else None)
        assert decision.scored
        reasons(model, decision.scored, 0)
        return decision

    @cached_property
    def _key_hash(self) -> blake2b:
        return blake2b(key=self.model.key, person=b"retry key", digest_size=RECEIPT_KEY_BYTES)

    @cached_property
    def _values_hash(self) -> blake2b:
        return blake2b(key=self.model.key, person=b"values", digest_size=VALUES_BYTES)

    @cached_property
    def _names_hash(self) -> bytes:
        schema = self.model.schema
        reading = (
            schema.names,
            [field.role for field in schema.fields],
            schema.timezone,
            schema.placeholders,
        )
        return blake2b(
            repr((reading, schema.id_columns)).encode(), digest_size=NAMES_BYTES
        ).digest()

    @cached_property
    def _packer(self) -> struct.Struct:
        return struct.Struct(f"<d{len(self.model.schema.hashed)}Q")


class ModelFile:
    """`fits` raises `AskanceError` for a model that cannot take the present one's place."""

    def __init__(
        self, path: Path, flag_rate: float | None, fits: Callable[[ServedModel], None]
    ) -> None:
        self._path, self._flag_rate, self._fits = path, flag_rate, fits
        self._seen = self._signature()
        self.served = self._load()

    def changed(self) -> bool:
        return self._signature() != self._seen

    def reload(self, *, quietly: bool = False) -> bool:
        """Whether the file's model is now the one served."""
        self._seen = self._signature()
        try:
            self.served = self._load()
        except Exception as error:  # whatever is wrong with the new file, the old model serves on
            cause = str(error) if isinstance(error, AskanceError) else type(error).__name__
            details = {"cause": cause, "version": self.served.model.version}
            if not quietly:
                log.error("The new model file was refused; the old model serves on", extra=details)
            return False
        if not quietly:
            log.info(
                "Model reloaded", extra={"path": self._path, "version": self.served.model.version}
            )
        return True

    def _load(self) -> ServedModel:
        served = ServedModel(load(self._path).with_flag_rate(self._flag_rate), self._seen[-1] / 1e9)
        require(
            len(served.model.drift.limits) <= MOST_COLUMNS,
            f"a model with more than {MOST_COLUMNS - 1:,} features cannot be served",
        )
        self._fits(served)
        served.rehearse()
        return served

    def _signature(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return (0,)
        return status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns


class Models:
    """The model that answers, and the shadow, if any, that only watches."""

    def __init__(self, path: Path, shadow: Path | None, flag_rate: float | None) -> None:
        self._first: ServedModel | None = None
        self.live = ModelFile(path, flag_rate, self._may_answer)
        self.shadow = ModelFile(shadow, flag_rate, self._may_watch) if shadow else None
        self.files = [self.live, self.shadow] if self.shadow else [self.live]

    def _may_answer(self, served: ServedModel) -> None:
        first = self._first = self._first or served
        stateful = served.model.schema.stateful, first.model.schema.stateful
        require(
            not any(stateful) or (all(stateful) and served.identity == first.identity),
            "its entities, id or secret do not fit the history in use; give it its own --state",
        )
        require(
            served.model.schema.id_columns or not first.model.schema.id_columns,
            "it was trained without --id, so retries would count twice; retrain it, or restart",
        )

    def _may_watch(self, served: ServedModel) -> None:
        require(
            not served.model.history or served.identity == self.live.served.identity,
            "a shadow model must have the live model's entities and secret, or no entities",
        )
