"""What 50 rules and 100,000 listed entities add to deciding a batch."""

from functools import partial

import numpy as np

import askance
from askance.engine.engine import Engine
from askance.features.batch import events_of
from askance.history.seed import Replay
from askance.policy.lists import Lists
from askance.policy.rules import parse_policy
from askance.training.simulation import simulate_payments
from harness import best_of, duration, one_thread, print_table

_CONDITIONS = (
    "amount > {n}00 and country not in ['GB', 'IE', 'X{n}']",
    "category == 'electronics' and amount > {n}1 and p_value < 0.{n}",
    "merchant in ['shop-{n}', 'shop-1{n}'] and hour(time) < 5",
    "card.count_1h >= {n} and amount < 5 or merchant.spend_24h > {n}000",
    "flagged and (score > 0.9{n} or amount / {n} > 500)",
)


def policy_text(rules: int = 50) -> str:
    conditions = (_CONDITIONS[n % len(_CONDITIONS)].format(n=n + 1) for n in range(rules))
    return "".join(
        f'[[rule]]\nname = "rule {n}"\nwhen = "{when}"\noutcome = "review"\n'
        for n, when in enumerate(conditions)
    )


def main() -> None:
    one_thread()
    payments = simulate_payments(cards=200).drop("fraud")
    roles = {"id": "id", "time": "time", "amount": "amount", "entity": ["card", "merchant"]}
    model = askance.train(payments.head(-128), **roles)
    lists = Lists()
    for token in np.random.default_rng(0).integers(2, 2**64, 100_000, np.uint64).tolist():
        lists.set(token, "block")
    engines = Engine(model), Engine(model, parse_policy(policy_text(), model, "policy"), lists)
    whole = model.decoder.batch([model.decoder.row(row) for row in payments.tail(128).to_dicts()])
    facts = Replay(2, model.history.seed).observe(events_of(model.schema, whole, whole.times))

    def row(size: int) -> list[object]:
        batch = whole.take(slice(size))
        calls = (partial(one.decide, batch, batch.times, facts[:size]) for one in engines)
        without, with_them = (best_of(call, repeats=30) for call in calls)
        return [size, *map(duration, (without, with_them, max(with_them - without, 0)))]

    header = "Rows", "Without", "With", "Added"
    print_table("Deciding a batch, with a policy and lists", header, map(row, (1, 16, 128)))


if __name__ == "__main__":
    main()
