"""The tables that the terminal and the page both show, as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from askance.evaluation.figures import (
    Backtest,
    Catch,
    Comparison,
    Difference,
    Figures,
    Review,
    Savings,
)
from askance.evaluation.wording import NOTHING, decimal, money, percent, quantity

_CURRENCIES_SHOWN = 5


class Section(NamedTuple):
    title: str
    caption: str
    rows: Sequence[Sequence[str]]  # the first is the header, and the first column names each row
    chart: str = ""  # the one that the page puts beside it

    def trimmed(self) -> "Section":
        """Without the columns that the data cannot fill."""
        columns = [one for one in zip(*self.rows, strict=True) if set(one[1:]) != {NOTHING}]
        return self._replace(rows=list(zip(*columns, strict=True)))


def sections(found: Figures) -> list[Section]:
    every = [
        *(_comparison(found, found.against) if found.against else ()),
        *(_policy(found.policy) if found.policy else ()),
        _money(found),
        *([_savings(found, found.savings)] if found.savings else ()),
        _cards(found),
        _reliability(found),
    ]
    return [section.trimmed() for section in every if len(section.rows) > 1]


def _comparison(found: Figures, other: Comparison) -> Iterator[Section]:
    def row(
        name: str, ours: float | None, theirs: float | None, gap: Difference | None
    ) -> list[str]:
        assert gap
        low, high = gap.interval
        ahead = "this" if low > 0 else "other" if high < 0 else "unclear"
        difference = f"{gap.value:+.3f} ({low:+.3f} to {high:+.3f})"
        return [name, decimal(ours), decimal(theirs), difference, ahead]

    if other.roc_auc_difference:
        precisions = found.average_precision, other.average_precision
        yield Section(
            f"Against model {other.model}",
            "On the same payments, with a paired 95% interval.",
            [
                ("Ranking", "This", "Other", "Difference", "Better"),
                row("Average precision", *precisions, other.average_precision_difference),
                row("ROC AUC", found.roc_auc, other.roc_auc, other.roc_auc_difference),
            ],
        )
    groups = {
        "both": other.flagged_by_both,
        "this model alone": other.flagged_by_this,
        "the other alone": other.flagged_by_other,
    }
    yield Section(
        "Where the models' flags differ",
        f"The other is model {other.model}. Each has its own flag rate.",
        [("Flagged by", *_COUNTS), *((name, *_counts(one)) for name, one in groups.items())],
    )


def _policy(policy: Backtest) -> Iterator[Section]:
    yield Section(
        f"Policy {policy.version}",
        "What would have become of these payments.",
        [
            ("Outcome", *_COUNTS, *_VALUES),
            *((name, *_counts(one), *_values(one)) for name, one in policy.outcomes.items()),
        ],
    )
    hits: list[Sequence[str]] = [("Rule", "Hits", "Undecided", "Precision", *_VALUES)]
    effects: list[Sequence[str]] = [("Rule", "Outcome", "Decided", "Alone", "Frauds", *_VALUES)]
    for rule in policy.rules:
        name, alone = rule.name + " (trial)" * rule.trial, rule.alone
        held = map(quantity, (rule.hits.alerts, rule.undecided))
        hits.append((name, *held, percent(rule.hits.precision), *_values(rule.hits)))
        changed = map(quantity, (rule.decided, alone.alerts, alone.frauds))
        effects.append((name, rule.outcome, *changed, *_values(alone)))
    yield Section("Rules", "Each on its own. It is undecided where a value is missing.", hits)
    yield Section(
        "What each rule alone does",
        "Payments that nothing else would stop or, if it approves, let through.",
        effects,
    )


def _money(found: Figures) -> Section:
    def part(value: float | None, whole: float | None) -> str:
        return f"{money(value)} ({percent((value or 0) / whole)})" if whole else money(value)

    models = {"flagged": found.money} | (
        {"by the other": found.against.money} if found.against else {}
    )
    rows = [
        (
            f"{one.currency or ''} {name}".strip(),
            part(one.value_held, one.value),
            part(one.fraud_value_caught, one.fraud_value),
            part(one.good_value_held, one.good_value),
        )
        for name, sums in models.items()
        for one in sums[:_CURRENCIES_SHOWN]
    ]
    more = f" The {_CURRENCIES_SHOWN} commonest currencies." * (
        len(found.money) > _CURRENCIES_SHOWN
    )
    header = "Payments", "Value", "Fraud value caught", "Good value held up"
    return Section(
        "Money", f"With the share of all such value. Refunds aside.{more}", [header, *rows]
    )


def _savings(found: Figures, savings: Savings) -> Section:
    best = f"{savings.best_flag_rate:.15g} (saves most)"
    only = f", over the {savings.payments:,} labelled payments in {savings.currency}"
    return Section(
        "Savings",
        f"Frauds stopped and their fee of {money(savings.fraud_fee)}, less "
        f"{money(savings.review_cost)} for each review{only if savings.currency else ''}.",
        [
            ("Flag rate", *_COUNTS, "Saved"),
            (f"{found.flag_rate:g} (in use)", *_counts(found.flagged), money(savings.saved)),
            (best, *_counts(savings.best_flagged), money(savings.best_saved)),
        ],
        "savings",
    )


def _cards(found: Figures) -> Section:
    rows = [
        (one.entity, quantity(one.k), percent(one.precision), quantity(one.caught_per_day))
        for one in found.card_precision
    ]
    return Section(
        "Card precision",
        "Checking each day's highest-scoring keys, and blocking those with a fraud.",
        [("Entity", "Checked a day", "Precision", "Caught a day"), *rows],
    )


def _reliability(found: Figures) -> Section:
    rows = [
        (f"{one.low:g} to {one.high:g}", *map(quantity, (one.rows, one.expected, one.frauds)))
        for one in found.reliability
    ]
    return Section(
        "Expected and actual frauds",
        "Labelled payments, by their fraud_probability.",
        [("Chance of fraud", "Payments", "Expected", "Actual"), *rows],
        "reliability",
    )


_COUNTS = "Payments", "Precision", "Recall"
_VALUES = "Value", "Fraud value"


def _counts(review: Review) -> tuple[str, ...]:
    return quantity(review.alerts), percent(review.precision), percent(review.recall)


def _values(catch: Catch) -> Iterator[str]:
    """A line for each currency."""
    shown = catch.money[:_CURRENCIES_SHOWN]
    for values in ([one.value_held for one in shown], [one.fraud_value_caught for one in shown]):
        lines = [
            f"{money(value)} {one.currency or ''}".strip()
            for one, value in zip(shown, values, strict=True)
            if value is not None
        ]
        more = ["and others"] * (len(catch.money) > len(lines) > 0)
        yield "\n".join(lines + more) or NOTHING
