import sqlite3
import traceback
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askance import AskanceError
from askance.engine.engine import Engine
from askance.policy.rules import load_policy, parse_policy

CARD = "4539578763600007"


@pytest.fixture(scope="module")
def decide(model, later, policy):
    """As the service does while history is down."""
    batch = model.decoder.batch([model.decoder.row(row) for row in later.to_dicts()])
    return lambda *rules: Engine(model, policy(*rules)).decide(batch, batch.times, None)


def truths(decision):
    pairs = zip(decision.hits[:, 0].tolist(), decision.undecided[:, 0].tolist(), strict=True)
    return [None if unknown else hit for hit, unknown in pairs]


@pytest.fixture(scope="module")
def database(later):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (amount real, items real, online, country)")
    rows = later.select("amount", "items", "online", "country").rows()
    connection.executemany("insert into t values (?, ?, ?, ?)", rows)
    yield connection
    connection.close()


def written(form, *parts):
    return st.tuples(*parts).map(lambda drawn: form.format(*drawn))


# Text that SQL reads too.
NUMBERS = st.recursive(
    st.sampled_from(["amount", "items", "0.0", "2.0", "2.5", "20.0", "-1.0"]),
    lambda inner: (
        written("({} {} {})", inner, st.sampled_from("+-*/"), inner)
        | written("{}({})", st.sampled_from(["abs", "- "]), inner)
    ),
    max_leaves=3,
)
CONDITIONS = st.recursive(
    written("{} {} {}", NUMBERS, st.sampled_from(["<", "<=", "==", "!=", ">", ">="]), NUMBERS)
    | written("{} {} (3, 0, 2.5)", NUMBERS, st.sampled_from(["in", "not in"]))
    | written("country {} ('GB', 'XX', 'IE')", st.sampled_from(["in", "not in"]))
    | st.sampled_from(["online", "online == false", "country != 'FR'", "'US' == country", "true"])
    | written("missing({})", NUMBERS | st.sampled_from(["country", "online"])),
    lambda inner: (
        written("{} {} {}", inner, st.sampled_from(["and", "or"]), inner)
        | written("{}({})", st.sampled_from(["", "not "]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(CONDITIONS, CONDITIONS)
def test_conditions_mean_what_they_do_in_sql(decide, database, condition, other):
    database.create_function("missing", 1, lambda value: value is None)
    expected = [value for (value,) in database.execute(f"select {condition} from t")]
    assert truths(decide(condition, other)) == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("`Merchant Name` == ' ACME INC'", pl.col("Merchant Name") == "Acme Inc."),
        (
            "`Merchant Name` in [\"O'Neill # Sons\", # it's a comment\n 'Zoe\u0308']",
            pl.col("Merchant Name") != "Acme Inc.",
        ),
        (f"card == '{CARD}'", pl.col("card") == CARD),
        ("`shop+till` in [('a', '2')]", (pl.col("shop") == "a") & (pl.col("till") == "2")),
        ("9 < geo.distance <= 11", pl.col("geo.distance").is_between(9, 11, closed="right")),
        ("`score` > 50", pl.col("score") > 50),
        ("hour(time) < 6", pl.col("time").dt.hour() < 6),
        ("weekday(time) in [6, 7]", pl.col("time").dt.weekday() >= 6),
        ("'2026-01-18 12:00' <= time", pl.col("time") >= datetime(2026, 1, 18, 12)),
    ],
)
def test_fields_of_every_kind_and_spelling_can_be_tested(decide, later, condition, expected):
    wanted = later.select(expected).to_series()
    assert 0 < wanted.sum() < len(later)
    assert truths(decide(condition)) == wanted.to_list()


def test_rules_see_the_results(decide):
    rules = "score > 0.5", "p_value < 0.3", "flagged", "degraded", "not fraud_probability > 0.5"
    decision = decide(*rules)
    expected = decision.scores > 0.5, decision.p_values < 0.3, decision.flagged, decision.degraded
    assert np.array_equal(decision.hits[:, :4], np.column_stack(expected))
    assert decision.undecided[:, 4].all()


def test_history_is_unknown_while_it_is_down(decide):
    decision = decide("card.count_1h > 0", "not card.count_1h > 0", "missing(card.count_1h)")
    assert decision.undecided[:, :2].all()
    assert (decision.rules == 2).all()


def test_the_first_rule_that_holds_decides_and_then_the_flag(decide, later):
    decision = decide(
        {"when": "true", "trial": True},
        {"when": "amount < 10", "outcome": "approve"},
        {"when": "country == 'US'"},
        {"when": "online", "outcome": "review"},
    )
    plain = decide("false")
    assert np.array_equal(decision.scores, plain.scores)
    assert np.array_equal(decision.flagged, plain.flagged)
    assert decision.hits[:, 0].all()
    for row, answer in zip(later.to_dicts(), decision.answers(later["id"]), strict=True):
        expected = ("review" if answer["flagged"] else "approve", None)
        if row["amount"] < 10:
            expected = ("approve", "r1")
        elif row["country"] == "US":
            expected = ("decline", "r2")
        elif row["online"]:
            expected = ("review", "r3")
        assert (answer["outcome"], answer["rule"]) == expected


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("amonut > 5", "names 'amonut', which is not known; the nearest name is 'amount'"),
        ("merchant_name == 'x'", "the nearest name is `Merchant Name`"),
        ("card.count_1d > 1", "'card.count_1h'"),
        ("memo == 'x'", "not one of the model's fields"),
        ("country == 826", "compares 'country' (a category) with a number; put that in quotes"),
        ("country > 5", "compares 'country' (a category) with a number"),
        ("country in ['GB', 5]", "with a number"),
        ("country < 'M'", "can only test 'country'"),
        ("country == card", "can only test 'country'"),
        ("country in [GB]", "text needs quotes"),
        ("country in 'GB'", "needs a list"),
        ("country == ''", "use missing()"),
        ("card == 'guest'", "nobody in particular"),
        ("`shop+till` == 'a'", "one text for each column"),
        ("amount > '5'", "compares 'amount' (a number) with text"),
        ("'amount' > 5", "text"),
        ("online == 1", "with a number"),
        ("time > 'soon'", "not a valid date"),
        ("amount", "where true or false is needed"),
        ("country == 'GB' or 'IE'", "has text where true or false is needed"),
        ("amount > 1,000", "write 1000"),
        ("amount > 1e999", "too large"),
        ("amount = 5", "the comparisons are =="),
        ("online AND flagged", "small letters"),
        ("country is null", "missing(name)"),
        ("Merchant Name == 'x'", "backticks"),
        ("country == 'GB", "never closed"),
        ("online & flagged", "no meaning"),
        ("amount ** 2 > 5", "may use only"),
        ("open('file')", "may use only"),
        ("amount.__class__ > 0", "not known"),
        ("# nothing", "cannot be read"),
        pytest.param("not " * 40 + "online", "nested more than 32", id="deep"),
        pytest.param("not " * 20_000 + "online", "nested more than 32", id="deeper"),
        pytest.param("1+" * 40_000 + "1 > 0", "nested more than 32", id="long sum"),
        pytest.param("(" * 5000 + "online" + ")" * 5000, "nested more than 32", id="brackets"),
        pytest.param("online or " * 20_000 + "online", "longer than", id="long"),
        pytest.param(" or ".join(f"items>{n}" for n in range(5000)), "10,000 steps", id="steps"),
        ({"when": "online", "outcome": "deny"}, "approve, review or decline"),
        ({"when": "online", "trail": True}, "the nearest is 'trial'"),
        ({"when": "online", "trial": "false"}, "without quotes"),
        ({"when": True}, "needs 'when', as text"),
    ],
)
def test_a_bad_rule_is_refused_with_its_name_and_cause(policy, rule, message):
    with pytest.raises(AskanceError, match=r"^policy\.toml: rule 'r1' ") as refusal:
        policy("online", rule)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "rule",
    [
        f"card == {CARD}",
        f"card = '{CARD}'",
        f"card == `{CARD}`",
        f"card == `{CARD[:8]} {CARD[8:]}`",
        f"amount == {CARD}",
        f"time > '{CARD}x'",
        {"when": "online", "name": f"block {CARD}"},
        {"when": "online", CARD: 1},
    ],
)
def test_a_card_number_reaches_no_error(policy, rule):
    with pytest.raises(AskanceError) as refusal:
        policy(rule)
    assert CARD[:8] not in "".join(traceback.format_exception(refusal.value))


@given(st.lists(st.sampled_from([*"()[],-*<'`.", "==", "in", "not", "and", "card", "1", "'a'"])))
def test_any_text_is_compiled_or_refused(policy, words):
    try:
        found = policy(" ".join(words)).names
    except AskanceError as error:
        found = (str(error).split("'")[1],)
    assert found == ("r0",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "rule = \\[\\]"),
        (b"[[rules]]", "'rules' is not known"),
        (b"[rule]", "under a line"),
        (b"[[rule]]\nname = ", "not valid TOML"),
        (b"[[rule]]\nwhen = 'online'", "rule 1 needs 'name'"),
        (b"[[rule]]\nname='a'\nwhen='online'\noutcome='review'\n" * 2, "an earlier rule"),
        (b"[[rule]]\nname='block list'\nwhen='online'\noutcome='review'", "kept for a list"),
        (b"\xff\xfe", "not UTF-8"),
        (b"[[rule]]\n" * 501, "at most 500 rules"),
        (b" " * 1_000_001, "at most 1,000,000 bytes"),
        (b"rule = " + b"[" * 100_000, "nested too deeply"),
        (b"a = {" + b"'a'." * 200_000 + b"a = 1}", "nested too deeply"),
        (b"a." * 400_000 + b"a = 1", "nested too deeply"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_bad_file_is_refused(model, tmp_path, content, message):
    (tmp_path / "policy.toml").write_bytes(content)
    with pytest.raises(AskanceError, match=message):
        load_policy(tmp_path / "policy.toml", model)


def test_the_version_follows_the_content(model, policy, toml, tmp_path):
    (tmp_path / "policy.toml").write_text(toml("online"), encoding="utf-8-sig")
    version = load_policy(tmp_path / "policy.toml", model).version
    assert len(bytes.fromhex(version)) == 4
    assert version == policy("online").version != policy("not online").version
    assert parse_policy("rule = []", model, "text").names == ()
