"""How well the default model finds fraud once it has labels, beside LightGBM."""

import argparse
import resource
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import askance
import boosting_peer as peer
from askance.durations import seconds
from harness import one_thread, print_table
from quality import Split, ieee, payments

SETS = ("ULB", "Chargebacks", "Handbook", "IEEE-CIS")
BANDS = (0.01, 0.03, 0.1, 0.3, 0.6)


class Protocol(NamedTuple):
    split: Split
    measured: np.ndarray  # of the future's rows
    delay: str | None = None  # after which each label is known

    @property
    def truth(self) -> np.ndarray:
        return self.split.future[self.split.label].to_numpy()[self.measured] == 1

    def precision(self, scores: np.ndarray) -> float:
        return average_precision_score(self.truth, np.asarray(scores)[self.measured])

    def labels(self, known: int | None, seed: int) -> np.ndarray:
        """All of the past's, or so many of its frauds and blanks for the rest."""
        labels = self.split.past[self.split.label].cast(pl.Float64).to_numpy().copy()
        if known is not None:
            chosen = np.random.default_rng(seed).choice(np.flatnonzero(labels), known, False)
            labels[:], labels[chosen] = np.nan, 1
        return labels

    def train(self, known: int | None, seed: int) -> askance.Model:
        _, past, _, label, roles = self.split
        past = past.with_columns(pl.Series(label, self.labels(known, seed), nan_to_null=True))
        return askance.train(past, label=label, label_delay=self.delay, seed=seed, **roles)

    def score(self, model: askance.Model, *, fed: bool) -> pl.DataFrame:
        _, _, future, label, roles = self.split
        labels = future.select(roles["id"], label=label) if fed and self.delay else None
        return model.score(future, labels=labels)

    def features(self, *, history: bool) -> pl.DataFrame:
        _, past, future, label, roles = self.split
        rows = pl.concat([past, future])
        features = peer.raw_columns(rows, label, roles)
        if history and "entity" in roles:
            delay = self.delay and seconds(self.delay, "the delay")
            features = features.hstack(
                peer.with_history(rows, rows[label].to_numpy(), roles, delay)
            )
        return features


def protocols(folder: Path, ieee_file: Path | None) -> Iterator[Protocol]:
    for split in payments(folder):
        if split.name == "Handbook":
            yield Protocol(split, handbook_week(split), "7d")
        else:
            yield Protocol(split, np.ones(len(split.future), bool))
    if ieee_file:
        split, late = ieee(ieee_file)
        yield Protocol(split, late.to_numpy(), "30d")


def handbook_week(split: Split) -> np.ndarray:
    """8 to 14 August, without the customers who were by then known to have been defrauded."""
    day = pl.col("TX_DATETIME").dt.date()
    first = day.filter((pl.col("TX_FRAUD") == 1) & (day >= date(2018, 7, 25))).min()
    blocked = (first.over("CUSTOMER_ID") <= day - timedelta(days=8)).fill_null(False)
    kept = day.is_between(date(2018, 8, 8), date(2018, 8, 14)) & ~blocked
    return pl.concat([split.past, split.future]).select(kept).to_numpy()[len(split.past) :, 0]


def theirs(protocol: Protocol, known: int | None, seed: int, history: bool) -> tuple[float, float]:
    """The best precision among the peer's settings, and the processor time of its last fit."""
    # A peer that was told of few frauds has no feed of labels either.
    features = (protocol if known is None else protocol._replace(delay=None)).features(
        history=history
    )
    fraud, best = protocol.labels(known, seed) == 1, 0.0
    for settings in [peer.TUNED] if protocol.split.name == "IEEE-CIS" else peer.SEVERAL:
        started = time.process_time()
        booster = peer.fitted(features, fraud, settings, seed)
        spent = time.process_time() - started
        best = max(best, protocol.precision(booster.predict(peer.matrix(features[len(fraud) :]))))
    return best, spent


class Results(NamedTuple):
    all_labels: list[list[object]]
    bands: list[list[object]]
    few_labels: list[list[object]]


def measure(protocol: Protocol, seeds: range, counts: list[int], results: Results) -> None:
    name, truth, runs, chances = protocol.split.name, protocol.truth, [], []
    for seed in seeds:
        started = time.process_time()
        model = protocol.train(None, seed)
        spent = time.process_time() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        scored, unfed = protocol.score(model, fed=True), protocol.score(model, fed=False)
        runs.append(
            [
                protocol.precision(scored["score"]),
                protocol.precision(unfed["score"]),
                *(
                    one["flagged"].to_numpy()[protocol.measured][~truth].mean()
                    for one in (scored, unfed)
                ),
                spent,
                *theirs(protocol, None, seed, history=False),
                theirs(protocol, None, seed, history=True)[0],
            ]
        )
        if "fraud_probability" in scored.columns:
            chances.append(scored["fraud_probability"].to_numpy()[protocol.measured])
    ours, silent, flagged, silent_flagged, spent, raw, their_time, competent = np.mean(runs, axis=0)
    results.all_labels.append(
        [
            *(name, ours, raw, competent, f"{flagged:.2%}", f"{silent:.3f}, {silent_flagged:.2%}"),
            *(f"{spent:.0f} s", f"{their_time:.0f} s", f"{peak:.1f} GB"),
        ]
    )
    for chance in chances[:1]:
        band = np.digitize(chance, BANDS)
        expected, actual = (
            np.bincount(band, weights, len(BANDS) + 1) for weights in (chance, truth)
        )
        results.bands.append([name, *map("{:.0f} / {:.0f}".format, expected, actual)])

    def with_few(known: int, seed: int) -> list[float]:
        ours = protocol.precision(protocol.score(protocol.train(known, seed), fed=False)["score"])
        return [ours, theirs(protocol, known, seed, history=True)[0] if known else np.nan]

    for known in counts:
        if known < protocol.labels(None, 0).sum():
            found = np.array([with_few(known, seed) for seed in seeds])
            results.few_labels.append(
                [name, known, found[:, 0].mean(), found[:, 0].min(), found[:, 1].mean()]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds payments/")
    parser.add_argument("--ieee", type=Path, help="IEEE-CIS as a Parquet file")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--labels", type=int, nargs="*", default=[0, 5, 20, 100], help="few frauds")
    given = parser.parse_args()
    one_thread()
    np.seterr(invalid="ignore")  # an amount of 0 has no ratio to a mean of 0
    results = Results([], [], [])
    for protocol in protocols(given.data / "payments", given.ieee):
        if protocol.split.name in given.only:
            measure(protocol, range(given.seeds), given.labels, results)
    peers = ["LightGBM on raw columns", "LightGBM with history and risk"]
    costs = ["Training", "LightGBM's, on raw columns", "Peak memory of the run so far"]
    print_table(
        "All labels: average precision, and processor time on one core",
        ["Set", "Askance", *peers, "Genuine flagged", "If no more labels come", *costs],
        results.all_labels,
    )
    print_table(
        "Frauds expected by fraud_probability / actual, with the first seed",
        ["Set", *(f"to {edge:.0%}" for edge in (*BANDS, 1))],
        results.bands,
    )
    print_table(
        "Few labels: average precision",
        ["Set", "Frauds labelled", "Askance", "Its worst seed", peers[1]],
        results.few_labels,
    )


if __name__ == "__main__":
    main()
