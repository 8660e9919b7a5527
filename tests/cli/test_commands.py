"""The commands, as whole processes."""

import json
import subprocess
import sys

import polars as pl
import pytest

import askance
from askance.training.simulation import simulate_payments

ROLES = ["--id", "id", "--time", "time", "--amount", "amount", "--entity", "card"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def run(folder):
    def run(*arguments, python=()):
        command = [sys.executable, *python, "-m", "askance", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture(scope="module")
def trained(folder, run):
    payments = simulate_payments(cards=100).rename({"country": "[red]country"})
    payments.write_csv(folder / "pay.csv")
    return run("train", "pay.csv", *ROLES, "--set", "knn.k=7", "--out", "models/m.askance")


def test_train_says_what_it_did_and_what_to_deploy(trained, folder):
    assert trained.returncode == 0, trained.stderr
    for text in ("[red]country", "--entity merchant", "--label learns", "ASKANCE_SECRET"):
        assert text in " ".join(trained.stdout.split())
    assert "Fitting" in trained.stderr
    assert askance.load(folder / "models/m.askance").scorer.detectors[-1].k == 7


@pytest.mark.usefixtures("trained")
def test_inspect_gives_an_example_that_scores(run, folder):
    facts = json.loads(run("inspect", "models/m.askance", "--json").stdout)
    answer = askance.load(folder / "models/m.askance").score_one(facts["example"])
    assert answer["model"] == facts["version"]
    assert answer["flagged"] == (answer["score"] > facts["threshold"])


@pytest.mark.usefixtures("trained")
def test_score_writes_the_input_with_the_results_of_python(run, folder):
    assert run("score", "models/m.askance", "pay.csv", "--out", "out.csv").returncode == 0
    written, given = pl.read_csv(folder / "out.csv"), pl.read_csv(folder / "pay.csv")
    expected = askance.load(folder / "models/m.askance").score(given)
    assert written.with_columns(pl.col("reasons").fill_null("")).equals(expected)


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train pay.csv --amount nope --out models/m.askance", "no column 'nope'"),
        ("train absent.csv --out models/m.askance", "does not exist"),
        ("train pay.csv --out pay.csv", "also an input"),
        ("train pay.csv --set k=3 --out models/m.askance", "DETECTOR.SETTING=VALUE"),
        ("score models/m.askance pay.csv --out pay.csv", "also an input"),
        ("score pay.csv pay.csv --out out.csv", "not an Askance model"),
        ("serve absent.askance", "cannot read"),
    ],
)
def test_a_mistake_gets_a_message_and_loses_nothing(run, folder, arguments, message):
    files = [folder / "pay.csv", folder / "models/m.askance"]
    before = [file.read_bytes() for file in files]
    result = run(*arguments.split())
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert [file.read_bytes() for file in files] == before


def test_help_loads_no_compiler(run):
    result = run("--help", python=["-X", "importtime"])
    assert "serve" in result.stdout
    assert " typer" in result.stderr
    assert "numba" not in result.stderr
