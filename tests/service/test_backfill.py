import polars as pl
import pytest

import askance
from service.support import as_json, drained, score_batch, serving


@pytest.mark.parametrize("ids", [True, False], ids=["ids", "no ids"])
def test_backfill_closes_the_gap_and_counts_each_row_once(tmp_path, model, past, later, state, ids):
    """Its file overlaps training and what the service has seen. With Redis there is no journal."""
    if not ids:
        past, later = past.drop("id"), later.drop("id")
        later = pl.concat([later[:500], later[499:]])  # a payment made twice
        model = askance.train(past, entity=["card", "merchant"])
    rows = as_json(later)
    pl.concat([past.tail(200), later[:1000]]).write_csv(tmp_path / "gap.csv")
    with serving(tmp_path, model, state=state) as server:
        score_batch(server, rows[:100])
        assert (
            "Added 900 payments to history; it held 300" in server.run("backfill", "gap.csv").stderr
        )
        assert (
            "Added 0 payments to history; it held 1,200" in server.run("backfill", "gap.csv").stderr
        )
        if ids:
            score_batch(server, rows[990:1000])
        if "://" not in server.state:
            drained(server)
            server.kill()
            (tmp_path / "state/data.mdb").unlink()
            server.start()
        scores = [answer["score"] for answer in score_batch(server, rows[1000:])]
    assert scores == model.score(later)["score"][1000:].to_list()


def test_a_bad_row_leaves_history_as_it_was(server, model, later):
    rows = later.with_columns(pl.col("amount").cast(pl.String), card=pl.lit("backfilled"))
    rows[-1, "amount"] = "much"
    rows.write_csv(server.folder / "bad.csv")
    done = server.run("backfill", "bad.csv")
    assert (done.returncode, "amount" in done.stderr) == (1, True)
    assert server.entered(model, as_json(rows)[0]) == 0
