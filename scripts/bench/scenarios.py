"""Attacks and honest surges in simulated traffic: the share of each that is flagged.

Each seed draws a town, and each scenario's size, pace and target. Models are trained without labels
and with the default settings, so the flag rate is 1%. With --labelled they have learned from frauds
of another kind than any scenario's.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

import askance
from askance.engine.model import Model
from askance.features.batch import events_of
from askance.features.from_table import TableDecoder
from askance.history.seed import Replay
from askance.tables.table import open_table
from harness import one_thread, print_table
from traffic import DAY, HOUR, ROLES, Town, dated

CAUGHT, SPARED, STEADY = (0.85, 1.0), (0.0, 0.1), (0.007, 0.014)
# A name, the range that its share of flags should be in, and that share.
Result = tuple[str, tuple[float, float], float]


class Trial:
    def __init__(self, seed: int, labelled: bool = False) -> None:
        self.labelled = labelled
        self.rng = rng = np.random.default_rng(seed)
        self.town, self.end = Town(rng), int(rng.integers(30, 61))
        self.past = pl.concat([self.town.days(0, self.end), self.specials(0, self.end)])
        self.model = self.trained(self.past)
        self.soon = self.town.days(self.end, self.end + 2)

    def specials(self, first: int, last: int) -> pl.DataFrame:
        """A customer who pays 100 times the median every day, and a card that a fleet shares."""
        rng, town, days = self.rng, self.town, np.arange(first, last)
        rich = town.payments(
            np.zeros(len(days), int), days * DAY + rng.normal(14, 2, len(days)) * HOUR
        )
        amounts = (2700 * rng.lognormal(0, 0.15, len(days))).round(2)
        rich = rich.with_columns(
            card=pl.lit("rich"), device=pl.lit("rich"), amount=amounts, part=pl.lit("rich")
        )
        days = np.repeat(days, rng.poisson(town.cards / 20, len(days)))
        fleet = town.payments(
            np.ones(len(days), int), days * DAY + rng.uniform(8, 18, len(days)) * HOUR
        )
        return pl.concat(
            [
                rich,
                fleet.with_columns(
                    card=pl.lit("fleet"), device=pl.lit("fleet"), part=pl.lit("fleet")
                ),
            ]
        )

    def trained(self, rows: pl.DataFrame) -> Model:
        rows = dated(rows.sort("time")).drop("part")
        if not self.labelled:
            return askance.train(rows, **ROLES)
        # A fifth of the early-morning payments by one method, which look ordinary otherwise.
        risky = (rows["time"].dt.hour() < 9) & (rows["method"] == rows["method"].mode().min())
        fraud = risky & pl.Series(np.random.default_rng(0).random(len(rows)) < 0.2)
        return askance.train(rows.with_columns(fraud=fraud), label="fraud", **ROLES)

    def flags(self, *parts: pl.DataFrame, model: Model | None = None) -> pl.DataFrame:
        """These rows amid the two days after training, in order of time."""
        rows = pl.concat([self.soon, *parts]).sort("time")
        return rows.with_columns(flagged=flags_on_arrival(model or self.model, rows))

    def times(
        self, size: int, fastest: float, slowest: float, day: int | None = None
    ) -> np.ndarray:
        """From a daytime moment, at a pace drawn between those gaps."""
        gap = self.between(fastest, slowest)
        start = (self.end if day is None else day) * DAY + self.rng.uniform(9, 18) * HOUR
        return start + (gap * self.rng.uniform(0.5, 1.5, size)).cumsum()

    def between(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def customers(self, size: int) -> np.ndarray:
        return self.rng.choice(self.town.cards, size, replace=size > self.town.cards)

    def regular(self) -> int:
        return int(self.rng.choice(np.flatnonzero(self.town.pace > 0.5)))

    def card_testing(self, times: np.ndarray, merchant: int) -> pl.DataFrame:
        rows = self.town.as_strangers(
            self.town.payments(self.customers(len(times)), times, merchant)
        )
        return as_attack(rows, amount=self.rng.uniform(0.5, 2, len(times)).round(2))

    def one_device(self, times: np.ndarray, merchant: int, device: str) -> pl.DataFrame:
        """Many stolen cards on one device, at ordinary amounts."""
        rows = self.town.as_strangers(
            self.town.payments(self.customers(len(times)), times, merchant)
        )
        return as_attack(rows, device=pl.lit(device))

    def burst(self, times: np.ndarray, card: int | None = None) -> pl.DataFrame:
        """One card, on its own device and at its usual amounts."""
        card = self.regular() if card is None else card
        return as_attack(self.town.payments(np.full(len(times), card), times))

    def spree(self, times: np.ndarray) -> pl.DataFrame:
        """Large amounts on fresh cards and devices, all over town."""
        rows = self.town.as_strangers(self.town.payments(self.customers(len(times)), times))
        return as_attack(rows, amount=self.rng.uniform(500, 1500, len(times)).round(2))

    def stolen(self, count: int) -> pl.DataFrame:
        """Lone payments of ten times a card's usual amount."""
        times = (self.end + self.rng.uniform(0, 2, count)) * DAY
        rows = self.town.payments(self.customers(count), times)
        return rows.with_columns(pl.col("amount") * 10, part=pl.lit("other"))


def as_attack(rows: pl.DataFrame, **changes: object) -> pl.DataFrame:
    return rows.with_columns(part=pl.lit("attack"), **changes)


def flags_on_arrival(model: Model, rows: pl.DataFrame) -> np.ndarray:
    """As the service would flag them, in the order given."""
    replay, flags = Replay(len(model.schema.entities), model.history.seed), []
    for _, batch in TableDecoder(model.schema, model.key, open_table(dated(rows))).batches():
        facts = replay.observe(events_of(model.schema, batch, batch.times))
        flags.append(model.score_batch(batch, batch.times, facts, explain=False).flagged)
    return np.concatenate(flags)


def share(rows: pl.DataFrame, part: str = "attack") -> float:
    return rows.filter(part=part)["flagged"].mean()


def bystanders(rows: pl.DataFrame, merchant: int) -> float:
    """The merchant's next customers, and those during the attack."""
    times = rows.filter(part="attack")["time"]
    own = rows.filter(pl.col("time") > times.min(), part="ordinary", merchant=f"shop-{merchant}")
    return own.head(30 + (own["time"] <= times.max()).sum())["flagged"].mean()


def ordinary(trial: Trial) -> Iterator[Result]:
    days = trial.end + 2, trial.end + 14
    rows = trial.flags(trial.town.days(*days), trial.specials(trial.end, days[1]), trial.stolen(40))
    yield "Ordinary traffic", STEADY, share(rows, "ordinary")
    yield "Ten times a card's usual amount", CAUGHT, share(rows, "other")
    yield "A fleet card, as busy as ever", SPARED, share(rows, "fleet")
    yield "A big spender's usual amount", SPARED, share(rows, "rich")
    specials = trial.specials(trial.end, trial.end + 2)
    rich = as_attack(specials.filter(part="rich"), amount=pl.col("amount") * 10)
    yield "Ten times the big spender's usual", CAUGHT, share(trial.flags(rich))
    fleet = specials.filter(part="fleet")
    stolen = as_attack(fleet.sample(5, seed=0), amount=pl.col("amount") * 20)
    yield "Twenty times the fleet card's usual", CAUGHT, share(trial.flags(fleet, stolen))


def repeated_attacks(trial: Trial) -> Iterator[Result]:
    """Training holds an unlabelled attack of 1% to 10% of its rows."""
    rng, merchant = trial.rng, int(trial.rng.integers(5))
    attacks: list[Callable[[np.ndarray], pl.DataFrame]] = [
        lambda times: trial.card_testing(times, merchant),
        lambda times: trial.one_device(times, merchant, "the attacker's"),
        trial.burst,
        trial.spree,
    ]
    attack, size = (
        attacks[rng.integers(len(attacks))],
        int(len(trial.past) * trial.between(0.01, 0.1)),
    )
    earlier = attack(trial.times(size, 2, 30, int(rng.integers(trial.end // 2, trial.end - 2))))
    model = trial.trained(pl.concat([trial.past, earlier]))
    later = trial.town.days(trial.end + 2, trial.end + 10)
    rows = trial.flags(attack(trial.times(300, 2, 30)), trial.stolen(40), later, model=model)
    yield "An attack like one in training", CAUGHT, share(rows)
    yield "Other fraud, after an attack in training", CAUGHT, share(rows, "other")
    yield "Ordinary traffic, after an attack in training", STEADY, share(rows, "ordinary")


def at_a_merchant(trial: Trial) -> Iterator[Result]:
    rng, town = trial.rng, trial.town
    for name, pace in (("Card testing", (1, 60)), ("Slow card testing", (240, 360))):
        merchant = int(rng.integers(5))
        rows = trial.flags(
            trial.card_testing(trial.times(int(trial.between(30, 300)), *pace), merchant)
        )
        yield f"{name} on fresh cards and devices", CAUGHT, share(rows)
        yield f"{name}: the merchant's customers", SPARED, bystanders(rows, merchant)
    times, merchant = trial.times(int(trial.between(100, 300)), 2, 20), int(rng.integers(5))
    known = town.payments(trial.customers(len(times)), times, merchant)
    rows = trial.flags(as_attack(known, amount=rng.uniform(0.5, 2, len(times)).round(2)))
    yield "Card testing on known cards", CAUGHT, share(rows)
    times = trial.times(int(trial.between(40, 300)), 2, 120)
    yield "Many cards on one device", CAUGHT, share(trial.flags(trial.one_device(times, 0, "one")))

    size, merchant = int(trial.between(100, 400)), int(trial.between(1, len(town.prices))) - 1
    sale = town.payments(trial.customers(size), trial.times(size, 1, 30), merchant)
    yield "A flash sale", SPARED, share(trial.flags(as_attack(sale)))
    drawn = int(size * rng.uniform(0.05, 0.25))
    sale = sale.sample(fraction=1, shuffle=True, seed=0)
    sale = pl.concat([town.as_strangers(sale[:drawn]), sale[drawn:]])
    yield "A flash sale that draws new customers too", SPARED, share(trial.flags(as_attack(sale)))

    merchant = int(rng.integers(5))
    huge = town.payments(trial.customers(1), trial.times(1, 1, 2), merchant)
    rows = trial.flags(as_attack(huge, amount=20_000.0))
    yield "One payment of 20,000", CAUGHT, share(rows)
    yield "The 30 customers after it", SPARED, bystanders(rows, merchant)


def takeovers(trial: Trial) -> Iterator[Result]:
    """A known card on a new device, at three times its usual amount."""
    attacks = []
    for card in {trial.regular() for _ in range(10)}:
        rows = trial.burst(trial.times(5, 120, 2 * HOUR), card)
        attacks.append(rows.with_columns(pl.col("amount") * 3, device=pl.lit(f"thief-{card}")))
    rows = trial.flags(*attacks).filter(part="attack")
    yield (
        "A takeover, from its third payment",
        CAUGHT,
        share(rows.filter(pl.int_range(pl.len()).over("card") >= 2)),
    )


def out_of_order(trial: Trial) -> Iterator[Result]:
    def flagged(rows: pl.DataFrame) -> float:
        return share(rows.with_columns(flagged=flags_on_arrival(trial.model, rows)))

    card, size = trial.regular(), int(trial.between(20, 100))
    burst = trial.burst(trial.times(size, 2, 30), card)
    yield "A burst in order", CAUGHT, flagged(burst)
    yield "A burst, newest first", CAUGHT, flagged(burst.reverse())
    for name, sign in (("late", -1), ("early", 1)):
        days = trial.end + sign * np.sort(trial.rng.uniform(2, 2 + size, size))
        feed = trial.town.payments(np.full(size, card), np.sort(days) * DAY)
        mixed = pl.concat([burst.with_row_index(), feed.with_row_index()]).sort("index")
        yield (
            f"A burst, mixed with a feed that is days {name}",
            CAUGHT,
            flagged(mixed.drop("index")),
        )


def new_method(trial: Trial) -> Iterator[Result]:
    """Customers take it up over days or weeks, until it is 70% of traffic."""
    rng, days = trial.rng, (trial.end, trial.end + 90)
    starts = (trial.end + rng.uniform(0, trial.between(1, 45), 1024)) * DAY
    starts[rng.random(1024) > 0.7] = np.inf
    rows = trial.town.days(*days).sort("time")
    taken = rows["time"].to_numpy() > starts[rows["card"].hash().to_numpy() % 1024]
    rows = rows.with_columns(method=pl.when(taken).then(pl.lit("wallet")).otherwise("method"))
    yield (
        "A new method that grows to 70%: all traffic",
        (0.0, 0.03),
        flags_on_arrival(trial.model, rows).mean(),
    )

    times = np.concatenate([trial.times(100, 2, 300, trial.end + day) for day in range(6)])
    pushed = trial.one_device(times, 0, "pusher").with_columns(
        method=pl.lit("odd"), part=pl.lit("")
    )
    probes = trial.town.payments(trial.customers(20), trial.times(20, 60, 600, trial.end + 7))
    rows = trial.flags(pushed, as_attack(probes, method=pl.lit("odd")))
    yield "A new method that one attacker has used for six days", CAUGHT, share(rows)


SCENARIOS = (ordinary, repeated_attacks, at_a_merchant, takeovers, out_of_order, new_method)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--labelled", action="store_true")
    arguments = parser.parse_args()
    one_thread()
    found = defaultdict(list)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        trial = Trial(seed, arguments.labelled)
        for scenario in SCENARIOS:
            for name, target, flagged in scenario(trial):
                found[name, target].append(flagged)
    print_table(
        f"The share flagged, over {arguments.seeds} seeds",
        ["Scenario", "Target", "Mean", "Lowest", "Highest", "Seeds on target"],
        (
            [
                name,
                f"{low:.1%} to {high:.1%}",
                *(f"{value:.1%}" for value in (np.mean(shares), min(shares), max(shares))),
                sum(low <= value <= high for value in shares),
            ]
            for (name, (low, high)), shares in found.items()
        ),
    )


if __name__ == "__main__":
    main()
