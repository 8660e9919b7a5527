"""A large journal: its bytes for each decision, its lookups, and its size under `--keep`.

The payments are simulated, with the fields and the entities of the Fraud Detection Handbook.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from askance.journal import decisions, removal
from askance.journal.database import Journal
from askance.model.decision import Outcome
from harness import duration, one_thread, print_table
from journal_filling import FIRST_ID, Filler
from servers import Postgresql
from workloads import card_model, later_payments

POOL_ROWS, PAGE_ROWS = 100_000, 100


def size_of(journal: Journal) -> int:
    """Tables, indexes and free pages. The write-ahead log is bounded, and left out."""
    with journal.reading() as connection:
        query = "SELECT pg_database_size(current_database())"
        if connection.dialect.name == "sqlite":
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return connection.exec_driver_sql(query).scalar_one()


def vacuum(journal: Journal) -> None:
    """What autovacuum would have done, in the days that pass here in seconds."""
    with journal.reading() as connection:
        if connection.dialect.name == "postgresql":
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql("VACUUM ANALYZE")


def timed(name: str, call: Callable[[], object]) -> list[str]:
    seconds = []
    for _ in range(101):
        start = time.perf_counter()
        assert call()
        seconds.append(time.perf_counter() - start)
    return [name, *map(duration, np.quantile(seconds[1:], [0.5, 0.95]))]


def reads(journal: Journal, filler: Filler, count: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)

    def key(offset: int) -> bytes:
        return filler.keys.of_id(str(FIRST_ID + offset + rng.integers(count)))

    yield timed("A decision by its id", lambda: decisions.find(journal, key(0)))
    yield timed("An unknown id", lambda: not decisions.find(journal, key(count)))
    for name, filters in {
        "First page": decisions.Filters(),
        "First page of reviews": decisions.Filters(outcome=Outcome.REVIEW),
        "First page of approvals": decisions.Filters(outcome=Outcome.APPROVE),
        "First page of the labelled": decisions.Filters(labelled=True),
        "First page before 90 days ago": decisions.Filters(until=time.time() - 90 * 86400),
    }.items():
        yield timed(name, lambda own=filters: decisions.page(journal, own, None, PAGE_ROWS)[0])


def levelling(journal: Journal, filler: Filler, kept: int) -> Iterator[list[object]]:
    """Four times `--keep` passes, in steps of a quarter of it."""
    keep, steps, now = 86400.0, 16, time.time()
    for step in range(1, steps + 1):
        ago = (steps - step) * keep / 4
        filler.fill(journal, kept // 4, days=0.25, end=now - ago)
        while removal.expire(journal, keep + ago):
            pass
        vacuum(journal)
        if step % 2 == 0:
            yield [f"{step / 4:g}", f"{step * kept // 4:,}", f"{size_of(journal) / 1e6:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000)
    parser.add_argument("--kept", type=int, default=400_000, help="decisions within --keep")
    parser.add_argument("--postgresql", action="store_true", help="instead of SQLite")
    parser.add_argument("--folder", type=Path, help="keeps the model and SQLite's file for reuse")
    options = parser.parse_args()
    one_thread()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        folder, count = options.folder or scratch, options.decisions
        model = card_model(folder / "labelled.askance")
        filler = Filler(model, later_payments(POOL_ROWS))
        server = options.postgresql and stack.enter_context(Postgresql(scratch))

        def opened(path: Path) -> Journal:
            where = server.new_database() if server else str(path)
            return stack.enter_context(closing(Journal(where, model.key)))

        if count:
            journal = opened(folder / f"journal-{count}.sqlite")
            if server or not journal.exists():
                filler.fill(journal, count, open_flags=count // 200)
                vacuum(journal)
            title = f"{count:,} decisions, of {size_of(journal) / count:.0f} bytes each"
            print_table(title, ["Reading", "p50", "p95"], reads(journal, filler, count))
        if options.kept:
            rows = levelling(opened(scratch / "kept.sqlite"), filler, options.kept)
            print_table("Under --keep", ["Times --keep", "Decisions made", "MB"], rows)


if __name__ == "__main__":
    main()
