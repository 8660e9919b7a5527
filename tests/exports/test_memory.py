"""What a model remembers of its training file and options, and how it shows itself."""

import tomllib
from dataclasses import fields
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import askance
from askance import AskanceError, ReadOptions
from askance.cli.main import app
from askance.training.config import options_from
from askance.training.options import TrainOptions

RNG = np.random.default_rng(0)
COLUMNS = "id,Date,Card,Café,Amount,S/H"
QUICK = {"detectors": "knn", "flag_rate": 0.05}


def statement(path, start, rows, amount=lambda: f"{RNG.lognormal(3):.2f} €".replace(".", ",")):
    lines = [
        f"t{start:%j}-{n};{start + timedelta(hours=5 * n):%d/%m/%Y %H:%M};c{n % 9};"
        f"é{n % 4};{amount()};{'SH'[n % 10 == 9]}\n"
        for n in range(rows)
    ]
    path.write_text("".join(lines), "cp1252")
    return path


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    return statement(tmp_path_factory.mktemp("past") / "past.csv", datetime(2024, 1, 1), 200)


@pytest.fixture(scope="module")
def model(past):
    read = ReadOptions(encoding="cp1252", columns=COLUMNS)
    askance.train(past, read=read, **QUICK).save(past.with_suffix(".askance"))
    return askance.load(past.with_suffix(".askance"))


def test_tomorrows_file_needs_no_options(model, tmp_path):
    path = statement(tmp_path / "day.csv", datetime(2024, 3, 2), 1, lambda: "1.250")
    [row] = model.score(path).to_dicts()
    plain = {"Date": "2024-03-02", "Card": "c0", "Café": "é0", "Amount": 1250, "S/H": "S"}
    spelled = {name: row[name] for name in COLUMNS.split(",")}
    assert row["score"] == model.score_one(plain)["score"] == model.score_one(spelled)["score"]


def test_a_file_in_another_currency_or_without_signs_is_refused(model, tmp_path):
    path = statement(tmp_path / "yen.csv", datetime(2024, 3, 2), 1, lambda: "¥1250")
    with pytest.raises(AskanceError, match=r"another currency sign than the training data \(EUR"):
        model.score(path)
    with pytest.raises(AskanceError, match=r"lacks columns.*S/H"):
        model.score(pl.DataFrame({"Date": ["2024-03-02"], "Card": "c0", "Café": "a", "Amount": 1}))


@pytest.mark.parametrize("ids", [["a", "a"], ["4.11111E+15", "b"]])
def test_an_inferred_id_never_stops_scoring(model, ids):
    row = {"Date": "2024-03-02", "Card": "c0", "Café": "é0", "S/H": "S"}
    frame = pl.DataFrame({"id": ids, "Amount": [5, 9000], **row})
    assert model.schema.id_inferred
    assert model.score(frame, top=2)["Amount"].to_list() == [9000, 5]


def test_what_was_inferred_trains_the_same_model_again(model, past, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0
        return result.output

    config, out = tmp_path / "train.toml", tmp_path / "m.askance"
    given = ["--encoding", "cp1252", "--columns", COLUMNS, "--detectors", "knn"]
    run("train", past, "--out", out, "--write-config", config, "--flag-rate", 0.05, *given)
    written = tomllib.loads(config.read_text("utf-8"))
    assert (written["amount"], written["entity"]) == ("Amount+S/H", ["Card"])
    run("train", past, "--out", out, "--config", config)
    assert askance.load(out).score(past).equals(model.score(past))
    shown = run("train", past, "--out", out, "--config", config, "--flag-rate", 0.1)
    assert "flag_rate = 0.1" in shown
    assert 'encoding = "cp1252"' in run("inspect", out)


def test_a_config_holds_any_option(tmp_path):
    path = tmp_path / "train.toml"
    path.write_text(
        'labels = "l.csv"\nlabel-delay = "7d"\nentity = "card"\ndecimal = ","\nset.lof.k = 30'
    )
    options = options_from(path, {"seed": 3})
    assert (options.labels, options.label_delay, options.entity) == ("l.csv", "7d", ("card",))
    assert (options.read.decimal, options.settings, options.seed) == (",", {"lof": {"k": 30}}, 3)
    assert options_from(path, {"ignore": "card"}).entity == ()
    assert options_from(path, {"history": False}).entity == ()
    for field in (*fields(TrainOptions), *fields(ReadOptions)):
        path.write_text(f"{field.name} = 2024-01-01")
        with pytest.raises(AskanceError, match="nearest" if field.name == "read" else "wrong type"):
            options_from(path, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("entities = []", "nearest is entity"),
        ('seed = "3"', "wrong type"),
        ("flag_rate = [0.1]", "wrong type"),
        ("=", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_config(tmp_path, text, message):
    (tmp_path / "train.toml").write_text(text)
    with pytest.raises(AskanceError, match=message):
        options_from(tmp_path / "train.toml", {})


def test_in_a_notebook():
    columns = {f"<b>{n}": RNG.normal(size=60) for n in range(40)}
    frame = pd.DataFrame({**columns, "n": pd.array([None, *[1] * 59])}, index=np.arange(60) * 2)
    model = askance.train(frame, **QUICK)
    assert len(repr(model)) < 400
    assert "60 rows" in repr(model)
    assert "&lt;b&gt;0" in model._repr_html_()
    scored = model.score(frame)
    assert model.score_one(frame.iloc[0])["score"] == pytest.approx(scored["score"][0])
    top = model.score(frame, top=1, keep_index=True)
    assert top["index"].item() == 2 * scored["score"].arg_max()
    assert {"train", "Model"} <= set(dir(askance))
