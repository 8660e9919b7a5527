"""Runs on a real scheduler and workers, against the same files scored in this process."""

import os
import signal
import stat
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import askance
from askance.cluster import scoring
from askance.cluster.job import Inputs
from askance.errors import AskanceError
from askance.tables.options import ReadOptions
from askance.training.simulation import simulate_payments
from servers import until

ROLES = {"id": "id", "time": "time", "amount": "amount", "entity": ["card", "merchant"]}
DETECTORS = "iforest,mahalanobis"
POLICY = """
[[rule]]
name = "busy"
when = "card.count_1h >= 2 and country != 'BR'"
outcome = "decline"
"""


@pytest.fixture(autouse=True)
def _short_spans(monkeypatch):
    monkeypatch.setattr(scoring, "SPAN_ROWS", 1000)


@pytest.fixture(scope="module")
def payments():
    """One merchant has half of them."""
    rows = simulate_payments(cards=120, days=70)
    giant = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col("merchant").first())
    return rows.with_columns(merchant=giant.otherwise("merchant"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, payments):
    folder = tmp_path_factory.mktemp("inputs")
    # Labels come in weekly uploads, and some are withdrawn.
    week = pl.col("time").dt.truncate("1w") + pl.duration(days=8)
    frauds = payments.filter(pl.col("fraud") | (pl.int_range(pl.len()) % 23 == 0))
    frauds = frauds.select("id", label=True, known_at=week)
    reversed_ = frauds[::3].with_columns(pl.col("known_at") + pl.duration(days=7), label=False)
    pl.concat([frauds, reversed_]).write_parquet(folder / "labels.parquet")
    (folder / "policy.toml").write_text(POLICY)
    past, labels = payments.head(5000).drop("fraud"), folder / "labels.parquet"
    askance.train(past, labels=labels, detectors=DETECTORS, **ROLES).save(folder / "model")
    return folder


def written(rows, folder, files=3):
    folder.mkdir()
    for number, part in enumerate(rows.iter_slices(len(rows) // files + 1)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def messy(rows):
    """With retries, and rows that lack a time or a card."""
    at = pl.int_range(pl.len())
    rows = rows.with_columns(
        time=pl.when(at % 41 != 0).then("time"), card=pl.when(at % 53 != 0).then("card")
    )
    return rows[np.sort(np.append(np.arange(len(rows)), np.arange(0, len(rows), 17)))]


def shuffled(rows):
    return rows.sample(fraction=1, shuffle=True, seed=0)


def inputs_of(model, data, policy=None):
    return Inputs(model, scoring.parquet_files([data]), policy, None, ReadOptions())


def assert_as_on_one_machine(cluster, inputs, out, labels=None, **more):
    notes = []
    counts = scoring.score_on_cluster(
        cluster.address, inputs, out, labels=labels, note=notes.append, **more
    )
    expected = askance.load(inputs.model).score(inputs.files, labels=labels, policy=inputs.policy)
    assert_frame_equal(pl.read_parquet(out), expected, check_exact=True)
    assert (counts["rows"], counts["flagged"]) == (len(expected), expected["flagged"].sum())
    return expected, " ".join(notes)


CASES = {
    "warm, in order": lambda rows: messy(rows[4500:]),
    "warm, shuffled": lambda rows: shuffled(messy(rows[4500:])),
    "cold, shuffled": lambda rows: shuffled(messy(rows[:6000])),
    "one instant": lambda rows: shuffled(
        rows[6000:].with_columns(pl.col("time").clip(rows["time"][9000]))
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_results_are_those_of_one_machine(cluster, folder, payments, tmp_path, case):
    data = written(CASES[case](payments), tmp_path / "data")
    inputs = inputs_of(folder / "model", data, folder / "policy.toml")
    labels = folder / "labels.parquet"
    expected, notes = assert_as_on_one_machine(cluster, inputs, tmp_path / "out", labels)
    assert "busy" in expected["rule"]
    assert not expected["score"].equals(askance.load(inputs.model).score(inputs.files)["score"])
    assert ("history starts empty" in notes) == case.startswith("cold")
    assert "labels match no payment here" in notes


def test_files_of_other_columns_and_a_model_without_history(cluster, payments, tmp_path):
    rows = payments.select("time", "amount", "country", score=1)[:3000]
    askance.train(rows, detectors=DETECTORS, history=False).save(tmp_path / "model")
    data = tmp_path / "data"
    (data / "later").mkdir(parents=True)
    texts = rows.with_columns(pl.col("time").cast(pl.String))
    texts[1500, "time"] = "Pending"
    texts.write_parquet(data / "a.parquet")
    rows.head(0).write_parquet(data / "empty.parquet")
    rows.drop("country").rename({"amount": "Amount"}).write_parquet(data / "later/b.parquet")
    (data / "_unfinished.parquet").write_text("not yet")
    inputs = inputs_of(tmp_path / "model", data)
    expected, notes = assert_as_on_one_machine(cluster, inputs, tmp_path / "out")
    assert len(expected) == 6000
    assert "a.parquet" in notes
    assert "1501" in notes.replace(",", "")
    nothing = replace(inputs, files=(data / "empty.parquet",))
    assert_as_on_one_machine(cluster, nothing, tmp_path / "none")


def test_the_worker_that_holds_history_is_killed(cluster, folder, payments, tmp_path):
    killed = []

    def kill(stage, _):
        if killed or not list(tmp_path.glob(".out*/results-*")):
            return
        for worker, keys in cluster.client.processing().items():
            if any(key.startswith("replay") for key in keys):
                killed.append(cluster.client.run(os.getpid, workers=[worker])[worker])
                os.kill(killed[0], signal.SIGKILL)

    # So many slices that history cannot finish between two reports.
    data = written(shuffled(messy(payments)), tmp_path / "data", files=40)
    inputs, labels = inputs_of(folder / "model", data), folder / "labels.parquet"
    try:
        assert_as_on_one_machine(cluster, inputs, tmp_path / "out", labels, report=kill)
    finally:
        cluster.add_worker()
    assert killed


def test_a_failed_run_leaves_nothing(cluster, folder, payments, tmp_path):
    conflicting = payments[:2500].vstack(payments[10].with_columns(amount=1e4))
    inputs = inputs_of(folder / "model", written(conflicting, tmp_path / "data"))
    with pytest.raises(
        AskanceError, match=r"2.parquet, row 833 has the same id as 0.parquet, row 11"
    ):
        scoring.score_on_cluster(cluster.address, inputs, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    with pytest.raises(AskanceError, match="exists"):
        scoring.score_on_cluster(cluster.address, inputs, tmp_path / "data")


def test_a_secret_is_never_sent(cluster, payments, tmp_path, monkeypatch):
    workers_own = os.environ["ASKANCE_SECRET"]
    monkeypatch.setenv("ASKANCE_SECRET", "known to this process alone")
    rows = payments[:2000].drop("fraud")
    askance.train(rows, detectors=DETECTORS, **ROLES).save(tmp_path / "model")
    inputs = inputs_of(tmp_path / "model", written(rows, tmp_path / "data"))
    with pytest.raises(AskanceError, match="is not the one this model was trained with"):
        scoring.score_on_cluster(cluster.address, inputs, tmp_path / "out")
    until(lambda: "Compute Failed" in cluster.log())
    for secret in (workers_own, "this process alone", str(rows["card"][0])):
        assert secret not in cluster.log()


def command(folder, *arguments, first=""):
    code = f"import sys; {first}\nfrom askance.cli.main import main; main()"
    line = [sys.executable, "-c", code, "score", folder / "model", *arguments]
    return subprocess.run(line, capture_output=True, text=True, timeout=300)


def test_the_command_on_a_local_cluster(folder, payments, tmp_path):
    data, out = written(payments[5000:7000], tmp_path / "data"), tmp_path / "out"
    one_core = "import dask.system; dask.system.CPU_COUNT = 1"
    done = command(folder, data, "--out", out, "--cluster", "local", first=one_core)
    assert done.returncode == 0, done.stderr
    assert "Scored 2,000 rows" in done.stderr
    assert "distributed" not in done.stderr
    expected = askance.load(folder / "model").score(payments[5000:7000])
    assert_frame_equal(pl.read_parquet(out), expected, check_exact=True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (out, *out.iterdir())} == {0o700, 0o600}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]


def test_without_dask_the_command_names_the_extra(folder, tmp_path):
    absent = "sys.modules['distributed'] = None"
    done = command(folder, tmp_path, "--out", tmp_path / "out", "--cluster", "local", first=absent)
    assert done.stderr == "Error: --cluster needs Dask: install askance[cluster]\n"
