"""How long the console's pages take, over HTTP, on a large journal with many open flags."""

import argparse
import re
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from html import unescape
from pathlib import Path
from tempfile import TemporaryDirectory

from askance.journal import blocks, cases
from askance.journal.database import Journal
from consoles import Console
from harness import duration, one_thread, print_table
from journal_filling import Filler
from servers import Postgresql
from workloads import card_model, later_payments

_ROUNDS = 20


def timings(console: Console) -> Iterator[list[str]]:
    def case_links(path: str) -> list[str]:
        found = re.findall(r'href="(/cases/[^"]*)"', console.http.get(path).text)
        return [*dict.fromkeys(map(unescape, found))]

    largest = case_links("/?order=size")
    linked = [[one for one in case_links(path) if "payment=" not in one][-1] for path in largest]
    pages = {
        "Queue": ["/"] * _ROUNDS,
        "Queue, last page": ["/?page=1000000"] * _ROUNDS,
        "Queue, filtered": ["/?outcome=review&least=100&order=oldest"] * _ROUNDS,
        "Case, of those with most at risk": case_links("/"),
        "Case, of those with most flags": largest,
        "A linked entity": linked,
        "Overview, 24 hours": ["/overview"] * _ROUNDS,
        "Overview, 30 days": ["/overview?period=30d"] * _ROUNDS,
        "Verdicts": ["/verdicts"] * _ROUNDS,
    }
    for name, paths in pages.items():
        seconds = []
        for path in paths[:_ROUNDS]:
            start = time.perf_counter()
            console.http.get(path).raise_for_status()
            seconds.append(time.perf_counter() - start)
        yield [name, duration(statistics.median(seconds)), duration(max(seconds))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000)
    parser.add_argument("--open-flags", type=int, default=50_000)
    parser.add_argument("--postgresql", action="store_true", help="instead of SQLite")
    parser.add_argument("--folder", type=Path, help="keeps the model and SQLite's file for reuse")
    options = parser.parse_args()
    one_thread()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        folder = (options.folder or scratch).absolute()
        model = card_model(folder / "labelled.askance")
        where = str(folder / f"journal-{options.decisions}.sqlite")
        if options.postgresql:
            server = stack.enter_context(Postgresql(scratch))
            where = server.new_database()
        with closing(Journal(where, model.key)) as journal:
            if not blocks.end_position(journal):
                filler = Filler(model, later_payments(100_000))
                filler.fill(journal, options.decisions, options.open_flags)
            if options.postgresql:  # as it would by itself within minutes
                server.call("VACUUM ANALYZE", where.rpartition("/")[2])
            with journal.reading() as connection:
                queue = cases.totals(connection, cases.View())
        console = stack.enter_context(Console(scratch, folder / "labelled.askance", where))
        title = (
            f"{options.decisions:,} decisions; {queue.flags:,} open flags in {queue.cases:,} cases"
        )
        print_table(title, ["Page", "Median", "Slowest"], timings(console))


if __name__ == "__main__":
    main()
