"""A model as Python programs hold it: the fitted pipeline, and ways to score with it."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from askance.answer import Answer
from askance.engine.engine import Engine
from askance.errors import require
from askance.features.batch import events_of
from askance.features.from_json import now_where_absent
from askance.history.seed import Replay
from askance.model import file, summary
from askance.model.pipeline import Pipeline
from askance.policy.rules import load_policy
from askance.tables.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from askance.tables.table import Source


class Model(Pipeline):
    """Made by `askance.train` or `askance.load`. Immutable: scoring records nothing."""

    def score(
        self,
        data: "Source",
        *,
        top: int | None = None,
        labels: "Source | None" = None,
        label_delay: str | None = None,
        policy: str | os.PathLike[str] | None = None,
        read: ReadOptions | None = None,
        keep_index: bool = False,
    ) -> "pl.DataFrame":
        """The input's columns plus `score`, `p_value`, `flagged` and `reasons`, in its order.

        `top` keeps that many of the strangest payments, strangest first. A model that has learned
        from labels adds `fraud_probability`, and a `policy` file adds `outcome` and `rule`.
        `labels` reach history at their `known_at`, or else `label_delay` after their payment.
        `keep_index` puts a pandas frame's index among the columns, as `reset_index` does.
        """
        import polars as pl

        from askance.engine.scored_frames import scored_frames
        from askance.tables.table import open_table

        engine = self._engine if policy is None else Engine(self, load_policy(policy, self))
        if keep_index:
            require(hasattr(data, "reset_index"), "keep_index needs a pandas frame")
            data = data.reset_index()  # type: ignore[union-attr]
        table = open_table(data, read, self.provenance.read)
        return pl.concat(
            scored_frames(engine, table, top=top, labels=labels, label_delay=label_delay, read=read)
        )

    def score_one(self, transaction: "dict[str, Any] | pd.Series") -> Answer:
        """The fields of the HTTP response, given history as of the end of training."""
        if hasattr(transaction, "notna"):  # pandas has several ways to say that a value is missing
            transaction = {str(name): cell for name, cell in transaction.dropna().items()}  # type: ignore[union-attr]
        row = self.decoder.row(transaction)
        batch, facts = self.decoder.batch([row]), None
        times = now_where_absent(batch) if self.schema.time else batch.times
        if self.history:
            replay = Replay(len(self.schema.entities), self.history.seed)
            facts = replay.observe(events_of(self.schema, batch, times))
        return self._engine.decide(batch, times, facts).answers([row.shown_id])[0]

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """From then on its version is the file's."""
        payload = file.payload_of(self)
        file.write(payload, Path(path))
        self.__dict__.update(version=file.version_of(payload))
        self.__dict__.pop("_engine", None)

    def __reduce__(self) -> tuple[Any, ...]:
        """As its file's content, which does not hold the secret."""
        return _unpickled, (file.payload_of(self), self.version)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file, checking all of it."""
    return _with_version(*file.read(Path(path), Model))


def _unpickled(payload: bytes, version: str) -> Model:
    return _with_version(file.decode(memoryview(payload), Model, "the pickle"), version)


def _with_version(model: Model, version: str) -> Model:
    model.__dict__["version"] = version
    return model
