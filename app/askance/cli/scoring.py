"""`askance score`."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from askance.cli.terminal import err, note, progress, require_separate, say
from askance.engine.engine import Engine
from askance.engine.model import load
from askance.engine.scored_frames import scored_frames, strangest
from askance.tables.options import ReadOptions
from askance.tables.table import open_table
from askance.tables.write import check_output, write_table


def run(
    model_path: Path,
    data: list[Path],
    out: Path,
    top: int | None,
    flag_rate: float | None,
    read: ReadOptions,
) -> None:
    check_output(out)
    require_separate(out, data)
    model = load(model_path).with_flag_rate(flag_rate)
    rows = flagged = 0
    with progress() as report:
        report("Reading", 0)
        table = open_table(data, read)
        for text in table.notes:
            note(text)

        def counted() -> Iterator[pl.DataFrame]:
            nonlocal rows, flagged
            for frame in scored_frames(Engine(model), table, note):
                rows, flagged = rows + len(frame), flagged + int(frame["flagged"].sum())
                report("Scoring", rows / max(table.rows, 1))
                yield frame

        write_table(strangest(counted(), top), out)
    kept = f"the {min(top, rows):,} strangest" if top else "them"
    say(f"Scored {rows:,} rows and flagged {flagged:,} ({flagged / max(rows, 1):.2%}).", err)
    say(f"Wrote {kept} to {out}.", err)
