"""Replays in memory, however many records they may unpack at once."""

import numpy as np
import pytest

from askance.history import seed
from askance.history.seed import Replay, Seed, Sequel
from history.payments import START, Paid, differences, events, replayed

ROWS = [Paid(600.0 * at, 5.0 + at % 9, card=at * 7 % 31, shop=at % 5) for at in range(300)]
WANTED = np.arange(len(ROWS)) % 3 == 0


@pytest.mark.parametrize("most", [2, 15, 400])
def test_the_limit_on_records_changes_nothing(monkeypatch, most):
    facts, records = replayed(ROWS)
    monkeypatch.setattr(seed, "_RECORDS_AT_ONCE", 10)
    monkeypatch.setattr(seed, "_RECORDS_IN_CACHE", most)
    replay = Replay(2)
    assert not differences(replay.observe(events(ROWS), WANTED), facts[WANTED])
    assert replay.records == records


def test_a_sequel_tells_the_wanted_rows_what_it_would_tell_all():
    def sequel():
        return Sequel(2, Seed.of(replayed(ROWS[:100])[1]), START + ROWS[99].time, False)

    facts = sequel().observe(events(ROWS))
    assert not differences(facts, replayed(ROWS)[0])
    assert not differences(sequel().observe(events(ROWS), WANTED), facts[WANTED])
