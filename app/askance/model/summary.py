"""A model in a few lines, for a terminal or a notebook."""

import tomllib
from datetime import datetime
from html import escape

from askance.features.schema import ROLES
from askance.model.pipeline import Pipeline

_MOST_NAMES = 6


def summary(model: Pipeline) -> dict[str, str]:
    schema, trained = model.schema, model.provenance
    period = " to ".join(
        f"{datetime.fromtimestamp(moment, schema.zone):%Y-%m-%d}"
        for moment in (trained.first_time, trained.last_time)
        if moment is not None
    )
    names: dict[str, list[str]] = {"id": list(schema.id_columns)}
    names |= {role: [field.name for field in schema.having(role)] for role in ROLES}
    names["ignored"] = [told.column for told in trained.roles if told.role == "ignored"]
    names["options"] = list(tomllib.loads(trained.options))
    return {
        "trained on": f"{model.population.rows:,} rows{period and f', {period}'}",
        "detectors": ", ".join(detector.name for detector in model.scorer.detectors),
        "flag rate": f"{model.flag_rate:.2%}",
        **{role: _few(columns) for role, columns in names.items() if columns},
    }


def as_text(model: Pipeline) -> str:
    lines = (f"\n  {name:<11}{value}" for name, value in summary(model).items())
    return f"<askance.Model {model.version}{''.join(lines)}>"


def as_html(model: Pipeline) -> str:
    rows = "".join(
        f'<tr><th>{name}</th><td style="text-align: left">{escape(value)}</td></tr>'
        for name, value in summary(model).items()
    )
    return f"<table><caption>Askance model {model.version}</caption>{rows}</table>"


def _few(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(name[:40] for name in names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)
