"""`askance inspect`, which is also what `train` prints when it is done."""

import json
import tomllib
from dataclasses import asdict
from datetime import datetime
from itertools import groupby
from pathlib import Path

from rich import box
from rich.table import Table

from askance.cli.terminal import note, out, say
from askance.engine.model import Model, load
from askance.model.description import describe


def run(path: Path, as_json: bool) -> None:
    model = load(path)
    if as_json:
        columns = [asdict(role) for role in model.provenance.roles]
        options = tomllib.loads(model.provenance.options)
        print(json.dumps({**describe(model), "columns": columns, "options": options}, indent=2))
    else:
        show(model)


def show(model: Model) -> None:
    table = Table("Column", "Role", "Why", box=box.SIMPLE_HEAD)
    table.columns[0].overflow = "fold"
    for (role, why), run_of_columns in groupby(model.provenance.roles, lambda c: (c.role, c.why)):
        names = ", ".join(told.column for told in run_of_columns)
        table.add_row(names, role, why, style="dim" if role == "ignored" else None)
    out.print(table)

    facts, schema, trained = describe(model), model.schema, model.provenance
    period = ""
    if trained.first_time is not None and trained.last_time is not None:
        first, last = (
            datetime.fromtimestamp(t, schema.zone) for t in (trained.first_time, trained.last_time)
        )
        period = f", {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    say(f"Model      {model.version}, from {facts['training_rows']:,} rows{period}")
    vote = f", of which {facts['vote']} must agree" if facts["vote"] > 1 else ""
    labels = f", and {trained.frauds:,} labelled frauds" if facts["uses_labels"] else ""
    say(f"Detectors  {', '.join(facts['detectors'])}{vote}{labels}")
    say(
        f"Flags      scores above {facts['threshold']:.3f}: {facts['achieved_flag_rate']:.2%} of "
        f"{facts['calibration_rows']:,} held-out rows, for a flag rate of {model.flag_rate:.2%}"
    )
    if schema.time:
        detail = (
            "dates only, so nothing is judged within a day"
            if schema.dates_only
            else "--timezone changes it"
        )
        say(f"Times      in {schema.timezone} unless they have an offset; {detail}")
    if model.history:
        say(f"History    {len(model.history.seed.keys):,} entities as of the end of training")
    if given := tomllib.loads(trained.options):
        say(
            "Options    "
            + ", ".join(
                f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in given.items()
            )
        )
    for text in trained.notes:
        note(text)
