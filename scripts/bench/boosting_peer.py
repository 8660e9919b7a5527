"""LightGBM as a competent user would set it up."""

from typing import Any

import lightgbm
import numpy as np
import polars as pl

TUNED = {
    "num_iterations": 600,
    "num_leaves": 127,
    "learning_rate": 0.04,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
}
# The defaults overfit where frauds are few, so the peer gets the best of several settings.
SEVERAL = (
    {},
    {"num_iterations": 300, "learning_rate": 0.05, "num_leaves": 15, "lambda_l2": 10},
    {"max_depth": 3, "lambda_l2": 1, "is_unbalance": True},
)
_DAY = 86_400


def raw_columns(rows: pl.DataFrame, label: str, roles: dict[str, Any]) -> pl.DataFrame:
    """All but the label, id and time. Text is numbered, which does better than categories."""
    dropped = [label, *(roles[role] for role in ("id", "time") if role in roles)]
    return rows.drop(dropped).with_columns(pl.col(pl.String).rank("dense"))


def with_history(
    rows: pl.DataFrame, fraud: np.ndarray, roles: dict[str, Any], delay: float | None
) -> pl.DataFrame:
    """The Fraud Detection Handbook's features, for every entity and for an hour too: counts and
    mean amounts, and the rate of fraud in windows that end `delay` earlier. Rows are in order."""
    time, amounts = rows[roles["time"]], rows[roles["amount"]].to_numpy()
    seconds = (time.dt.epoch("s") if time.dtype.is_temporal() else time).to_numpy().astype(float)
    found = {"hour": seconds % _DAY // 3600, "weekday": (seconds // _DAY + 3) % 7}
    for entity in roles["entity"]:
        keys = rows.select(pl.struct(entity.split("+")).rank("dense")).to_series().to_numpy()
        order = np.argsort(keys, kind="stable")
        # One clock for all, on which entities lie far apart.
        clock, back = (keys * 1e10 + seconds)[order], np.argsort(order)
        spent, frauds = (np.append(0, values[order].cumsum()) for values in (amounts, fraud))
        for span in (3600, _DAY, 7 * _DAY, 30 * _DAY):
            start, end = clock.searchsorted(clock - span, "right"), np.arange(len(clock)) + 1
            mean = ((spent[end] - spent[start]) / (end - start))[back]
            found[f"{entity} count {span}"] = (end - start)[back]
            found[f"{entity} mean {span}"], found[f"{entity} ratio {span}"] = mean, amounts / mean
            if delay and span >= _DAY:
                start, end = (clock.searchsorted(clock - delay - s, "right") for s in (span, 0))
                rate = (frauds[end] - frauds[start]) / np.maximum(end - start, 1)
                found[f"{entity} settled {span}"] = (end - start)[back]
                found[f"{entity} risk {span}"] = rate[back]
    return pl.DataFrame(found)


def fitted(
    features: pl.DataFrame, fraud: np.ndarray, settings: dict[str, Any], seed: int
) -> lightgbm.Booster:
    """Learns from the first rows, which `fraud` is of."""
    data = lightgbm.Dataset(matrix(features[: len(fraud)]), fraud)
    return lightgbm.train({"objective": "binary", "seed": seed, "verbose": -1, **settings}, data)


def matrix(features: pl.DataFrame) -> np.ndarray:
    return features.cast(pl.Float32).to_numpy(order="c")
