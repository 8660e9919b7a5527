import json

import numpy as np
import polars as pl
import pytest

import askance
from askance.cli.evaluation import run
from askance.evaluation.metrics import Ranking, paired_interval

RULES = {
    "watch": ("distance > 13", "decline", True),
    "near": ("distance < 8", "approve", False),
    "large": ("amount > 60", "decline", False),
    "far": ("distance > 14 or amount > 50", "review", False),
    "learned": ("fraud_probability > 0.5", "review", False),
}


def write_policy(path, rules):
    path.write_text(
        "".join(
            f"[[rule]]\nname = '{name}'\nwhen = '{when}'\noutcome = '{outcome}'\n"
            f"trial = {json.dumps(trial)}\n"
            for name, (when, outcome, trial) in rules.items()
        )
    )
    return path


@pytest.fixture(scope="module")
def other(past):
    """It cannot see the amount, which is what gives the frauds away."""
    return askance.train(past.select("distance"), detectors="gmm")


def test_two_models_are_measured_as_each_is_alone(model, other, later, found):
    compared = askance.evaluate(model, later, label="fraud", against=other)
    against, alone = compared.against, askance.evaluate(other, later, label="fraud")
    assert compared.to_dict() | {"against": None} == found.to_dict()
    assert (against.model, against.roc_auc) == (other.version, alone.roc_auc)
    gap = against.average_precision_difference
    assert gap.value == pytest.approx(found.average_precision - alone.average_precision)
    assert 0 < gap.interval[0] < gap.value < gap.interval[1]

    ours, theirs = model.score(later), other.score(later)
    assert against.flagged_by_both.alerts == (ours["flagged"] & theirs["flagged"]).sum()
    assert against.flagged_by_other.alerts == (~ours["flagged"] & theirs["flagged"]).sum()
    assert {one.flagged for one in against.disagreements} == {True, False}
    for one in against.disagreements:
        own, rival = (frame.row(one.row - 1, named=True) for frame in (ours, theirs))
        assert own["flagged"] == one.flagged != rival["flagged"]
        assert (one.score, one.other_score) == (own["score"], rival["score"])
        assert " | ".join(one.reasons) == own["reasons"] + rival["reasons"]


def test_a_model_does_not_differ_from_itself(model, later):
    against = askance.evaluate(model, later, label="fraud", against=model).against
    assert (against.roc_auc_difference.interval, against.disagreements) == ([0, 0], [])


@pytest.mark.parametrize("burst", [1, 4])
@pytest.mark.parametrize("metric", [Ranking.roc_auc, Ranking.average_precision])
def test_paired_intervals_hold_the_truth_though_frauds_come_in_bursts(metric, burst):
    def measure(cards, seed):
        rng, card = np.random.default_rng(seed), np.arange(cards).repeat(burst)
        labels = (rng.random(cards) < 0.08)[card].astype(float)
        shared, gap, influences = rng.normal(2 * labels), 0, 0
        for sign, noise in ((1, 0.5), (-1, 0.8)):
            scores = shared + rng.normal(0, noise, cards)[card]
            estimate = metric(ranking := Ranking.of(scores, labels))
            gap += sign * estimate.value
            influences += sign * ranking.by_row(estimate.influence, scores, labels)
        return gap, paired_interval(gap, influences, [card])

    truth = measure(150_000, 1000)[0]
    held = [low <= truth <= high for _, (low, high) in (measure(1000, n) for n in range(300))]
    assert 0.91 <= np.mean(held) <= 0.985


def test_each_rule_is_measured_by_what_changes_without_it(model, later, tmp_path):
    def scored(rules):
        return model.score(later, policy=write_policy(tmp_path / "policy.toml", rules))

    whole = scored(RULES)
    found = askance.evaluate(model, later, label="fraud", policy=tmp_path / "policy.toml").policy
    outcomes = {name: one.alerts for name, one in found.outcomes.items()}
    assert outcomes == dict(whole["outcome"].value_counts().rows())
    assert [rule.undecided for rule in found.rules] == [0, 0, 0, 0, 2000]
    for rule in found.rules[:4]:
        when, outcome, trial = RULES[rule.name]
        hits = later.filter(pl.sql_expr(when))
        switched = scored(RULES | {rule.name: (when, outcome, not trial)})
        alone = later.filter((switched["outcome"] == "approve") != (whole["outcome"] == "approve"))
        assert rule.decided == (whole["rule"] == rule.name).sum()
        for catch, rows in ((rule.hits, hits), (rule.alone, alone)):
            assert (catch.alerts, catch.frauds) == (len(rows), rows["fraud"].sum())
            assert catch.precision == pytest.approx(rows["fraud"].mean())
            assert sum(one.value_held for one in catch.money) == pytest.approx(rows["amount"].sum())


@pytest.mark.parametrize("label", ["fraud", None])
def test_the_terminal_and_the_page_show_it_all(model, other, later, tmp_path, capsys, label):
    model.save(tmp_path / "new")
    other.save(tmp_path / "old")
    later.write_parquet(tmp_path / "data.parquet")
    run(
        tmp_path / "new",
        [tmp_path / "data.parquet"],
        as_json=False,
        report=tmp_path / "page.html",
        flag_rate=None,
        against=tmp_path / "old",
        policy=write_policy(tmp_path / "policy.toml", RULES | {"<hr>[/b]": RULES["far"]}),
        label=label,
        review_cost=label and 5,
    )
    out, page = capsys.readouterr().out, (tmp_path / "page.html").read_text()
    for text in (out, page):
        assert all(part in text for part in (other.version, "Undecided", "the other alone"))
        for part in ("Difference", "Fraud value caught", "saves most", "Card precision"):
            assert (part in text) == bool(label)
    assert "<hr>[/b]" in out
    assert "<hr>" not in page
