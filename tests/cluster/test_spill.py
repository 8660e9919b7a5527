from contextlib import closing
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import askance
from askance.cluster.spill import Spill
from askance.engine.repeated_ids import repeated
from askance.engine.row_labels import LabelEntries
from askance.engine.table_replay import TableReplay
from askance.features.from_table import TableDecoder
from askance.tables.table import open_table
from askance.training.simulation import simulate_payments

KEYS = st.sampled_from([0, 1, 2, 3, 2**63 - 1, 2**63, 2**64 - 1])


@given(st.lists(st.tuples(KEYS, st.binary(max_size=4), st.booleans())), st.integers(0, 800))
def test_it_answers_as_a_dict_does(writes, budget):
    with closing(Spill(Path(":memory:"))) as spill:
        ours, plain = spill.new_dict(), {}
        for key, value, overwrite in writes:
            assert (key in ours, ours.get(key)) == (key in plain, plain.get(key))
            if overwrite:
                ours[key] = plain[key] = value
            assert ours.setdefault(key, value) == plain.setdefault(key, value)
            spill.trim(budget)
            assert ours.held_bytes() <= budget
        assert {key: ours[key] for key in plain} == plain


def test_history_on_disk_is_history_in_memory(tmp_path):
    rows = simulate_payments(cards=60).drop("fraud")
    roles = {"id": "id", "time": "time", "amount": "amount", "entity": ["card", "merchant"]}
    model = askance.train(rows[:2000], detectors="mahalanobis", **roles)
    table = open_table(rows[1500:].vstack(rows[1900:2200]))
    decoder = TableDecoder(model.schema, model.key, table)
    again = repeated(decoder.ids(next(table.chunks())))
    with closing(Spill(tmp_path / "records")) as spill:
        on_disk = TableReplay(model, table, True, LabelEntries.join(), again, spill.new_dict)
        in_memory = TableReplay(model, table, True, LabelEntries.join(), again)
        for chunk, batch in decoder.batches(200):
            run = batch, decoder.ids(chunk), chunk.start + np.arange(len(chunk))
            ours, plain = on_disk.observe(*run), in_memory.observe(*run)
            for name in plain.dtype.names:
                np.testing.assert_array_equal(ours[name], plain[name])
            spill.trim(10_000)
    assert (tmp_path / "records").stat().st_size > 300_000


def test_every_view_of_a_dict_includes_what_is_on_disk():
    with closing(Spill(Path(":memory:"))) as spill:
        ours, plain = spill.new_dict(), {key: b"%d" % key for key in (0, 5, 2**64 - 1)}
        ours.update(plain)
        spill.trim(0)
        ours[5] = plain[5] = b"new"
        del ours[0], plain[0]
        assert (dict(ours), len(ours)) == (plain, 2)
        assert not ours.keys().isdisjoint([2**64 - 1])
