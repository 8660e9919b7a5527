"""The journal's decisions and labels as frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from askance.journal import blocks, labels
from askance.journal.database import Journal
from askance.journal.entries import Entries, Form
from askance.journal.labels import Label
from askance.model.decision import OUTCOME_NAMES

_TIME = pl.Datetime("us", "UTC")
_LEADING: dict[str, Any] = {"decision_id": pl.String, "decided_at": _TIME}
_RESULTS: dict[str, Any] = {
    "score": pl.Float64,
    "p_value": pl.Float64,
    "flagged": pl.Boolean,
    "fraud_probability": pl.Float64,
    "outcome": pl.String,
    "rule": pl.String,
    "reasons": pl.String,
    "degraded": pl.Boolean,
    "model": pl.String,
    "policy": pl.String,
    "label": pl.Boolean,
    "known_at": _TIME,
}
_KINDS: dict[str, Any] = {
    "amount": pl.Float64,
    "number": pl.Float64,
    "boolean": pl.Boolean,
    "time": _TIME,
}


def exported(journal: Journal, since: float) -> Iterator[pl.DataFrame]:
    """Oldest first, with the fields of every model that has decided."""
    start, end = blocks.position_at(journal, since), blocks.end_position(journal)
    fields, attributions = dict[str, Any](), dict[str, Any]()
    for form in blocks.forms(journal, start, end):
        fields |= dict.fromkeys(_id_column(form), pl.String)
        for field in form.schema.fields:
            kind, name = _KINDS.get(field.role, pl.String), _own_name(field.name)
            fields[name] = kind if fields.get(name, kind) == kind else pl.String
            if field.role == "entity":
                fields[f"{name}_hash"] = pl.String
        for name in form.heading.fields if form.heading else ():
            attributions[f"attribution_{name}"] = pl.Float64
    schema = _LEADING | fields | _RESULTS | attributions
    yield pl.DataFrame(schema=schema)
    for run in blocks.everything(journal, start, end):
        if not (run := [one for one in run if one.form.heading and one.entry.decided_at >= since]):
            continue
        with journal.reading() as connection:
            standing = labels.between(connection, run[0].position, run[-1].position)
        given = iter([standing.get(one.position) for one in run])
        for part in blocks.by_form(run):
            columns = _columns(part, [next(given) for _ in part.rows])
            frame = pl.DataFrame(
                [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
            )
            yield frame.select(
                (pl.col(n) if n in columns else pl.lit(None)).cast(t).alias(n)
                for n, t in schema.items()
            )


def _columns(part: Entries, given: list[Label | None]) -> dict[str, Any]:
    (form, rows), decision = part, part.decision()
    heading, known = (
        decision.heading,
        [label if label and label.fraud is not None else None for label in given],
    )
    reasons = [
        " | ".join([one["text"] for one in entry.reasons]) if entry.reasons else ""
        for entry in rows
    ]
    results = (
        decision.scores,
        decision.p_values,
        decision.flagged,
        decision.fraud_probabilities,
        pl.Series(OUTCOME_NAMES).gather(decision.outcomes),
        pl.Series([*heading.rules, None], dtype=pl.String).gather(decision.rules),
        reasons,
        decision.degraded,
        pl.repeat(heading.model, len(rows), eager=True),
        pl.repeat(heading.policy, len(rows), dtype=pl.String, eager=True),
        pl.Series([label and label.fraud for label in known], dtype=pl.Boolean),
        _times([label.known_at or label.received_at if label else np.nan for label in known]),
    )
    ids = pl.Series([entry.decision_id for entry in rows], dtype=pl.String)
    return {
        **dict.fromkeys(["decision_id", *_id_column(form)], ids),
        "decided_at": _times([entry.decided_at for entry in rows]),
        **_fields(form, part),
        **dict(zip(_RESULTS, results, strict=True)),
        **{
            f"attribution_{n}": column
            for n, column in zip(heading.fields, decision.attributions.T, strict=True)
        },
    }


def _fields(form: Form, part: Entries) -> dict[str, Any]:
    schema, batch = form.schema, part.batch(form.schema)
    columns: dict[str, Any] = dict(zip(map(_own_name, schema.names), batch.numbers.T, strict=False))
    for at, field in enumerate(schema.hashed):
        name = _own_name(field.name)
        columns[name] = pl.Series([entry.texts[at] for entry in part.rows], dtype=pl.String)
        if field.role == "entity":  # masked keys are often alike, and these tell them apart
            hashes = pl.Series(batch.tokens[:, at].astype(">u8").view("V8").tolist()).bin.encode(
                "hex"
            )
            columns[f"{name}_hash"] = hashes.scatter(np.flatnonzero(batch.tokens[:, at] <= 1), None)
    if schema.time:
        columns[_own_name(schema.time.name)] = _times(batch.times)
    return columns


def _id_column(form: Form) -> list[str]:
    """Under the model's own name too, so that it can read the export as it reads any file."""
    columns = form.schema.id_columns
    return [name for name in columns if len(columns) == 1 and name == _own_name(name)]


def _own_name(name: str) -> str:
    return f"input_{name}" if name in _LEADING or name in _RESULTS else name


def _times(seconds: Any) -> pl.Series:
    micros = pl.Series(np.round(np.asarray(seconds, float) * 1e6), nan_to_null=True)
    return micros.cast(pl.Int64).cast(_TIME)
