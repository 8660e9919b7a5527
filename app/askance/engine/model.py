"""A model as Python programs hold it: the fitted pipeline, and ways to score with it."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from askance.answer import Answer
from askance.engine.engine import Engine
from askance.features.batch import events_of
from askance.features.from_json import now_where_absent
from askance.history.seed import Replay
from askance.model import file
from askance.model.pipeline import Pipeline
from askance.policy.rules import load_policy
from askance.tables.options import ReadOptions

if TYPE_CHECKING:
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
    ) -> "pl.DataFrame":
        """The input's columns plus `score`, `p_value`, `flagged` and `reasons`, in its order.

        `top` keeps that many of the strangest payments, strangest first. A model that has learned
        from labels adds `fraud_probability`, and a `policy` file adds `outcome` and `rule`.
        `labels` reach history at their `known_at`, or else `label_delay` after their payment.
        """
        import polars as pl

        from askance.engine.scored_frames import scored_frames
        from askance.tables.table import open_table

        engine = self._engine if policy is None else Engine(self, load_policy(policy, self))
        table = open_table(data, read or ReadOptions())
        return pl.concat(
            scored_frames(engine, table, top=top, labels=labels, label_delay=label_delay, read=read)
        )

    def score_one(self, transaction: dict[str, Any]) -> Answer:
        """The fields of the HTTP response, given history as of the end of training."""
        row = self.decoder.row(transaction)
        batch, facts = self.decoder.batch([row]), None
        times = now_where_absent(batch) if self.schema.time else batch.times
        if self.history:
            replay = Replay(len(self.schema.entities), self.history.seed)
            facts = replay.observe(events_of(self.schema, batch, times))
        return self._engine.decide(batch, times, facts).answers([row.shown_id])[0]

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file, checking all of it."""
    model, version = file.read(Path(path), Model)
    model.__dict__["version"] = version
    return model
