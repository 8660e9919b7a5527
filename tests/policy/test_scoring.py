import polars as pl
import pytest

from askance import ReadOptions
from askance.cli.scoring import run


@pytest.fixture
def path(toml, tmp_path):
    rules = toml({"when": "amount > 100", "name": "large"}, {"when": "true", "trial": True})
    (tmp_path / "policy.toml").write_text(rules)
    return tmp_path / "policy.toml"


@pytest.mark.parametrize("rows", [300, 0])
def test_a_policy_adds_two_columns_and_changes_no_other(model, later, path, rows):
    data = later.with_columns(outcome=pl.lit("paid")).sample(rows, shuffle=True, seed=0)
    large, flagged = pl.col("amount") > 100, pl.col("flagged")
    expected = (
        model.score(data)
        .rename({"outcome": "input_outcome"})
        .with_columns(
            outcome=pl.when(large)
            .then(pl.lit("decline"))
            .when(flagged)
            .then(pl.lit("review"))
            .otherwise(pl.lit("approve")),
            rule=pl.when(large).then(pl.lit("large")),
        )
    )
    assert model.score(data, policy=path).equals(expected)


def test_the_command_counts_outcomes(model, later, path, tmp_path, capsys):
    model.save(tmp_path / "model")
    later.write_parquet(tmp_path / "data.parquet")
    files = tmp_path / "model", [tmp_path / "data.parquet"], tmp_path / "out.parquet"
    run(
        *files,
        top=5,
        labels=None,
        label_delay=None,
        flag_rate=None,
        policy=path,
        read=ReadOptions(),
    )
    assert f"{(later['amount'] > 100).sum()} decline" in capsys.readouterr().err
    assert pl.read_parquet(files[2]).equals(model.score(later, top=5, policy=path))


def test_top_lists_a_payment_once_however_many_rows_it_has(model, later):
    best = model.score(later, top=6)
    repeated = pl.concat([later, *[later.filter(pl.col("id").is_in(best["id"].to_list()))] * 2])
    assert model.score(repeated, top=6).equals(best)
    assert len(model.score(later.with_columns(id=pl.lit("none")), top=6)) == 6


def test_rules_read_each_entitys_history(model, later, toml, tmp_path):
    rules = "card.count_1h >= 3", "`shop+till`.spend_1h > 45", "missing(card.count_1h)"
    (tmp_path / "policy.toml").write_text(toml(*rules))
    burst = later.tail(6).with_columns(
        time=pl.col("time").first() + pl.duration(minutes=pl.int_range(6)),
        card=pl.Series(["a", "b", "a", "a", None, "c"]),
        shop=pl.lit("new"),
        till=pl.Series(["1", "1", "2", "2", "3", "1"]),
        amount=20.0,
    )
    found = model.score(burst, policy=tmp_path / "policy.toml")["rule"].to_list()
    assert found == [None, None, None, "r0", "r2", "r1"]
