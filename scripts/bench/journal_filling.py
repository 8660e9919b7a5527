"""Filling a journal quickly with decisions that take as much room as real ones.

A pool of payments is really scored. Each decision takes its values from one of those, and has an id
and times of its own. Blocks are compressed one by one, so drawing on the pool again saves nothing.
"""

import math
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from askance import Model
from askance.engine.engine import Engine
from askance.engine.live.entry_maker import EntryMaker, Payment
from askance.features.batch import events_of
from askance.history.seed import Replay
from askance.journal import labels, writing
from askance.journal.blocks import id_number
from askance.journal.database import Journal
from askance.journal.entries import ANSWERED, Entries, Entry, Form

FIRST_ID = 10_000_000
_AT_ONCE = 32_768


class Filler:
    """`payments` follow the model's training, and some of them must be flagged."""

    def __init__(self, model: Model, payments: pl.DataFrame, engine: Engine | None = None) -> None:
        assert model.history
        engine, maker = engine or Engine(model), EntryMaker(model.schema, model.key)
        written = payments.with_columns(pl.col(pl.Datetime).dt.to_string("%FT%T"))
        rows = model.decoder.rows(written.to_dicts())
        batch = model.decoder.batch(rows)
        replay = Replay(len(model.schema.entities), model.history.seed)
        facts = replay.observe(events_of(model.schema, batch, batch.times))
        decision = engine.decide(batch, batch.times, facts)
        self._pool, _ = maker.entries([*map(Payment, rows)], 0.0)
        maker.add_decision(self._pool, decision, ANSWERED, model.population)
        self._queued = decision.flagged | (decision.outcomes > 0)
        self._form, self.keys = Form(model.schema, engine.heading), maker.keys
        self._rng, self.next_id = np.random.default_rng(0), FIRST_ID

    def fill(
        self,
        journal: Journal,
        decisions: int,
        open_flags: int | None = None,
        days: float = 170,
        end: float | None = None,
    ) -> None:
        """Decisions over so many days until `end` or now, with ids from `next_id` on.

        With `open_flags`, there are at least that many flags, and all older ones have a label.
        """
        end, rng = end or time.time(), self._rng
        flags = max(round(decisions * self._queued.mean()), open_flags or 0)
        picks = rng.choice(np.flatnonzero(~self._queued), decisions)
        places = np.sort(rng.choice(decisions, flags, replace=False))
        picks[places] = rng.choice(np.flatnonzero(self._queued), flags)
        times = np.sort(rng.uniform(end - days * 86400, end, decisions))
        judged = (self.next_id + places[: 0 if open_flags is None else flags - open_flags]).tolist()
        for start in range(0, decisions, _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            entries = list(self._entries(picks[part].tolist(), times[part].tolist()))
            writing.record(journal, [Entries(self._form, entries)])
        keys = [id_number(self.keys.of_id(str(number))) for number in judged]
        frauds = (rng.random(len(keys)) < 0.3).tolist()
        labels.add(journal, [*map(labels.NewLabel, keys, frauds)])

    def _entries(self, picks: list[int], times: list[float]) -> Iterator[Entry]:
        of_id, fingerprint = self.keys.of_id, self.keys.fingerprint
        for pick, decided_at in zip(picks, times, strict=True):
            like, name, paid_at = self._pool[pick], str(self.next_id), float(math.floor(decided_at))
            self.next_id += 1
            yield Entry(
                key := of_id(name),
                b"",
                1,
                fingerprint(like.numbers, paid_at, like.tokens, key),
                ANSWERED,
                decided_at,
                name,
                name.encode(),  # it was sent as a number
                like.numbers,
                like.tokens,
                like.texts,
                paid_at,
                like.decision,
                like.reasons,
                like.worth,
                # The pool has few entities, and a queue of many small cases is the slowest to sort.
                () if self.next_id % 10 else like.suspects,
            )
