"""How well the default model finds fraud and outliers, beside its peers. Means of three seeds."""

import argparse
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyod.models import ecod, knn, lof, mcd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import askance
from askance.features.from_table import TableDecoder
from askance.tables.table import open_table
from harness import one_thread, outlier_sets, print_table

SEEDS = range(3)
TABLES = ("unlabelled", "ieee", "outliers")


class Split(NamedTuple):
    name: str
    past: pl.DataFrame
    future: pl.DataFrame
    label: str
    roles: dict[str, Any]

    def raw(self, rows: pl.DataFrame) -> np.ndarray:
        """What a peer sees: all the numbers or, where there are entities, amount and hour."""
        if not self.roles:
            return rows.drop(self.label).to_numpy()
        return rows.select(self.roles["amount"], pl.col(self.roles["time"]).dt.hour()).to_numpy()

    def precision(self, scores: Any) -> float:
        return average_precision_score(self.future[self.label], scores)


def payments(folder: Path) -> Iterator[Split]:
    def first_60(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        return rows[: int(0.6 * len(rows))], rows[int(0.6 * len(rows)) :]

    def roles(id: str, time: str, amount: str, *entity: str) -> dict[str, Any]:
        return {"id": id, "time": time, "amount": amount, "entity": entity}

    yield Split("ULB", *first_60(pl.read_parquet(folder / "ulb.parquet")), "Class", {})
    rows = pl.read_parquet(folder / "handbook.parquet")
    early = rows["TX_DATETIME"] < datetime(2018, 8, 1)
    named = roles("TRANSACTION_ID", "TX_DATETIME", "TX_AMOUNT", "CUSTOMER_ID", "TERMINAL_ID")
    yield Split("Handbook", rows.filter(early), rows.filter(~early), "TX_FRAUD", named)
    rows = pl.read_csv(folder / "chargebacks.csv", try_parse_dates=True).sort("transaction_date")
    named = roles(
        "transaction_id", "transaction_date", "transaction_amount", "user_id", "merchant_id"
    )
    yield Split("Chargebacks", *first_60(rows), "has_cbk", named)


def unlabelled(split: Split, seed: int) -> list[float]:
    model = askance.train(split.past, ignore=split.label, seed=seed, **split.roles)
    scored = model.score(split.future)
    forest = IsolationForest(random_state=seed).fit(split.raw(split.past))
    theirs = -forest.score_samples(split.raw(split.future))
    genuine = split.future[split.label].cast(pl.Int8) == 0
    rates = [scored["flagged"].mean(), scored["flagged"].filter(genuine).mean(), np.nan, np.nan]
    if split.roles:
        time = pl.col(split.roles["time"])
        after_gap = split.future.with_columns(time + timedelta(days=8))
        rates[2] = model.score(after_gap)["flagged"].mean()
        batches = TableDecoder(model.schema, model.key, open_table(split.future)).batches()
        degraded = [model.score_batch(batch, batch.times, None).flagged for _, batch in batches]
        rates[3] = np.concatenate(degraded).mean()
    return [split.precision(scored["score"]), split.precision(theirs), *rates]


def outlier_scores(past: np.ndarray, future: np.ndarray) -> Iterator[list[Any]]:
    yield [askance.train(past, seed=seed).score(future)["score"] for seed in SEEDS]
    yield [-IsolationForest(random_state=seed).fit(past).score_samples(future) for seed in SEEDS]
    yield [mcd.MCD(random_state=seed).fit(past).decision_function(future) for seed in SEEDS]
    for unseeded in (knn.KNN, lof.LOF, ecod.ECOD):
        yield [unseeded().fit(past).decision_function(future)]


def mean_quality(truth: Any, runs: list[Any]) -> np.ndarray:
    return np.mean([(roc_auc_score(truth, s), average_precision_score(truth, s)) for s in runs], 0)


def outliers(folder: Path) -> Iterator[list[object]]:
    results = []
    for name, past, future, truth in outlier_sets(folder):
        results.append([mean_quality(truth, runs) for runs in outlier_scores(past, future)])
        yield [name, *(f"{auc:.3f} / {ap:.3f}" for auc, ap in results[-1])]
    yield ["**mean**", *(f"{auc:.3f} / {ap:.3f}" for auc, ap in np.mean(results, axis=0))]


def unlabelled_rows(splits: list[Split]) -> Iterator[list[object]]:
    for split in splits:
        ours, theirs, *rates = np.mean([unlabelled(split, seed) for seed in SEEDS], axis=0)
        yield [split.name, ours, theirs, *("" if np.isnan(r) else f"{r:.2%}" for r in rates)]


def purchase_cards(folder: Path) -> list[object]:
    """Train on May and June, and score July. There are no labels."""
    *past, future = sorted(folder.glob("purchase-cards-*.xls"))
    flagged = [askance.train(past, seed=seed).score(future)["flagged"].mean() for seed in SEEDS]
    return ["Purchase cards", "", "", f"{np.mean(flagged):.2%}", "", "", ""]


def ieee(path: Path) -> tuple[Split, pl.Series]:
    """Train on days up to 120, replay the rest, and measure after day 150."""
    rows = pl.read_parquet(path)
    day = rows["TransactionDT"] // 86_400
    rows = rows.with_columns(pl.col("TransactionDT") + 1_512_000_000)
    roles = {"id": "TransactionID", "time": "TransactionDT", "amount": "TransactionAmt"}
    roles["entity"] = ["card1", "card1+addr1"]
    split = Split("IEEE-CIS", rows.filter(day <= 120), rows.filter(day > 120), "isFraud", roles)
    return split, day.filter(day > 120) > 150


def ieee_rows(path: Path) -> Iterator[list[object]]:
    (_, past, future, _, roles), late = ieee(path)
    truth = future["isFraud"].filter(late)
    numbers = pl.selectors.numeric() - pl.selectors.by_name("isFraud", roles["id"], roles["time"])
    ours, theirs, flagged = [], [], []
    for seed in SEEDS:
        model = askance.train(past, ignore="isFraud", seed=seed, **roles)
        scored = model.score(future).filter(late)
        ours.append(scored["score"])
        flagged.append(scored["flagged"].filter(truth == 0).mean())
        forest = IsolationForest(random_state=seed).fit(past.select(numbers).to_numpy())
        theirs.append(-forest.score_samples(future.filter(late).select(numbers).to_numpy()))
    yield ["Askance", *mean_quality(truth, ours), f"{np.mean(flagged):.2%}"]
    yield ["scikit-learn forest", *mean_quality(truth, theirs), ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds payments/ and outliers/")
    parser.add_argument("--ieee", type=Path, help="IEEE-CIS as a Parquet file")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    given = parser.parse_args()
    one_thread()
    warnings.simplefilter("ignore")  # the peers', about singular covariances and duplicates
    splits = list(payments(given.data / "payments"))
    if "unlabelled" in given.only:
        rates = ["Flagged", "Of genuine rows", "After an 8-day gap", "Degraded"]
        print_table(
            "No labels: average precision, and the share flagged at a flag rate of 1%",
            ["Set", "Askance", "scikit-learn forest", *rates],
            [*unlabelled_rows(splits), purchase_cards(given.data / "payments")],
        )
    if "ieee" in given.only and given.ieee:
        print_table(
            "No labels: IEEE-CIS",
            ["Model", "ROC AUC", "Average precision", "Genuine rows flagged"],
            ieee_rows(given.ieee),
        )
    if "outliers" in given.only:
        peers = ["scikit-learn forest", "PyOD MCD", "PyOD KNN", "PyOD LOF", "PyOD ECOD"]
        print_table(
            "Outlier sets: ROC AUC / average precision",
            ["Set", "Askance", *peers],
            outliers(given.data / "outliers"),
        )


if __name__ == "__main__":
    main()
