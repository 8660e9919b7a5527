"""Rows a second of `askance backfill`, `label` and `export`, on one core, start-up included."""

import argparse
import os
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from askance.journal.database import Journal
from harness import one_thread, print_table
from journal_filling import Filler
from servers import Postgresql, Redis, Server
from workloads import card_model, later_payments


def timed(server: Server, rows: int, command: str, *arguments: object) -> list[str]:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = server.run(command, *arguments)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode or f" {rows:,} " not in done.stderr:
        raise RuntimeError(done.stderr)
    cpu = sum(after[:2]) - sum(before[:2])
    name = " ".join([command, Path(str(arguments[-1])).suffix])
    return [name, f"{rows:,}", f"{rows / seconds:,.0f}", f"{1e6 * cpu / rows:.1f}"]


def measure(server: Server, rows: int) -> Iterator[list[str]]:
    model, payments = card_model(server.model), later_payments(rows)
    payments.write_parquet(server.folder / "payments.parquet")
    yield timed(server, rows, "backfill", "payments.parquet")
    frauds = np.random.default_rng(0).random(rows) < 0.01
    payments.select("id", label=frauds).write_parquet(server.folder / "labels.parquet")
    yield timed(server, rows, "label", "labels.parquet")
    with closing(Journal(server.journal, model.key)) as journal:  # a backfill decides nothing
        Filler(model, payments.head(50_000)).fill(journal, rows, open_flags=rows // 200)
    for suffix in ("parquet", "csv"):
        yield timed(server, rows, "export", "--out", f"decisions.{suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shared", action="store_true", help="on Redis and PostgreSQL")
    parser.add_argument("--folder", type=Path, help="keeps the trained model for reuse")
    options = parser.parse_args()
    one_thread()
    with ExitStack() as stack:
        scratch, places = Path(stack.enter_context(TemporaryDirectory())), {}
        if options.shared:
            places["state"] = stack.enter_context(Redis(scratch)).url
            places["journal"] = stack.enter_context(Postgresql(scratch)).new_database()
        path = (options.folder or scratch).absolute() / "labelled.askance"
        card_model(path)  # first, since it sets the secret
        server = stack.enter_context(closing(Server(scratch / "live", path, **places)))
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        header = "Command", "Rows", "Rows/s", "CPU µs/row"
        print_table("Commands on live data", header, measure(server, options.rows))


if __name__ == "__main__":
    main()
