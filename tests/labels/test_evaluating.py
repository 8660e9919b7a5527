import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import askance


def test_evaluate_replays_labels_for_both_models_and_for_rules(model, future, disputes, tmp_path):
    policy, until = tmp_path / "policy.toml", "2026-04-05"
    policy.write_text("[[rule]]\nname='r'\nwhen='terminal.frauds_7d >= 2'\noutcome='decline'")
    options = {"labels": disputes, "policy": policy}
    found = askance.evaluate(model, future, against=model, until=until, **options)
    scored = model.score(future, **options).filter(pl.col("time").dt.strftime("%F") <= until)
    expected = pytest.approx(average_precision_score(scored["fraud"], scored["score"]))
    assert found.average_precision == expected
    assert found.against.average_precision == expected
    assert found.policy.rules[0].decided == (scored["rule"] == "r").sum() > 0
