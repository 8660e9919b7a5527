"""`askance score`."""

import ctypes
import platform
import signal
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from askance.cli.terminal import err, note, progress, require_separate, say
from askance.errors import require
from askance.model.decision import OUTCOME_NAMES
from askance.tables.options import ReadOptions

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # of malloc.h


def run(
    model_path: Path,
    data: list[Path],
    out: Path,
    *,
    top: int | None,
    labels: Path | None,
    label_delay: str | None,
    flag_rate: float | None,
    policy: Path | None,
    read: ReadOptions,
    cluster: str | None = None,
) -> None:
    if cluster is not None:
        require(top is None, "--top does not work with --cluster; sort the parts by score instead")
        require(find_spec("distributed"), "--cluster needs Dask: install askance[cluster]")
        from askance.cluster.job import Inputs
        from askance.cluster.scoring import parquet_files, score_on_cluster

        signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that it cleans up
        files = parquet_files(data)
        inputs = Inputs(model_path.absolute(), files, policy and policy.absolute(), flag_rate, read)
        with progress() as report:
            counts = score_on_cluster(
                cluster,
                inputs,
                out,
                labels=labels,
                label_delay=label_delay,
                note=note,
                report=report,
            )
        _sum_up(counts, bool(policy), "them", out)
        return
    _reuse_freed_memory()  # before Polars starts threads, which would get heaps of their own
    import polars as pl

    from askance.engine.engine import Engine
    from askance.engine.model import load
    from askance.engine.scored_frames import counts_of, scored_frames
    from askance.policy.rules import load_policy
    from askance.tables.table import open_table
    from askance.tables.write import check_output, write_table

    check_output(out)
    require_separate(out, [*data, *filter(None, [labels])])
    model = load(model_path).with_flag_rate(flag_rate)
    engine = Engine(model, load_policy(policy, model) if policy else None)
    counts = Counter[str]()
    with progress() as report:
        report("Reading", 0)
        table = open_table(data, read, model.provenance.read)

        def count(frame: pl.DataFrame) -> None:
            counts.update(counts_of(engine, frame))
            report("Scoring", counts["rows"] / max(table.rows, 1))

        frames = scored_frames(
            engine,
            table,
            top=top,
            labels=labels,
            label_delay=label_delay,
            read=read,
            note=note,
            scored=count,
        )
        kept = f"the {sum(map(len, frames)):,} strangest" if top else "them"
        write_table(frames, out)
    for text in table.notes:
        note(text)
    _sum_up(counts, bool(policy), kept, out)


def _reuse_freed_memory() -> None:
    """glibc would hand each large array back to the system, which clears fresh pages for the next:
    up to a quarter of a run. One heap that never shrinks stays as large as the most in use."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)


def _sum_up(counts: Counter[str], policy: bool, kept: str, out: Path) -> None:
    rows, flagged = counts["rows"], counts["flagged"]
    say(f"Scored {rows:,} rows and flagged {flagged:,} ({flagged / max(rows, 1):.2%}).", err)
    if policy:
        say(f"Outcomes: {', '.join(f'{counts[name]:,} {name}' for name in OUTCOME_NAMES)}.", err)
    say(f"Wrote {kept} to {out}.", err)
