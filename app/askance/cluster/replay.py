"""The one task that takes every slice through history, and hands each on to be scored.

A payment reads and changes the records of all its entities and category values at once, and what
it writes in one depends on the others. So no split by key gives the scores of one machine.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
from distributed import get_worker, worker_client

from askance.cluster.job import Job
from askance.cluster.results import FACTS_FILE, RESULTS, score
from askance.cluster.rows import REPEATED, batch_of
from askance.cluster.spill import Spill
from askance.engine.row_labels import LabelEntries
from askance.engine.table_replay import TableReplay

_ROWS_AT_ONCE = 25_000
# Shares of a worker's limit: what records may fill it to, and where they give way to whatever else
# has grown. Dask pauses a worker at 0.8.
_FILLED, _CROWDED, _LEAST_BYTES = 0.5, 0.65, 2**25


class Slices(NamedTuple):
    kind: str  # of scratch file
    number: int
    warm: bool


def replay(job: Job, slices: Slices, labels: LabelEntries) -> None:
    """If its worker dies, it starts again on another, and skips the scoring that is done."""
    engine, table = job.open()
    scratch, worker = job.scratch, get_worker()
    budgets = _budgets(worker.memory_manager.memory_limit or psutil.virtual_memory().total)
    with (
        worker_client() as client,
        TemporaryDirectory(dir=worker.local_directory) as folder,
        closing(Spill(Path(folder, "records"))) as spill,
    ):
        repeated = scratch.load(REPEATED)
        history = TableReplay(engine.model, table, slices.warm, labels, repeated, spill.new_dict)
        scoring: deque[tuple[int, Any]] = deque()

        def wait(most: int) -> None:
            while len(scoring) > most or (scoring and scoring[0][1].done()):
                number, task = scoring.popleft()
                task.result()
                scratch.path(FACTS_FILE, number).unlink()

        for number in range(slices.number):
            rows, scored = scratch.load(slices.kind, number), scratch.path(RESULTS, number).exists()
            with scratch.writing(scratch.path(FACTS_FILE, number)) as file:
                for run in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
                    facts = history.observe(batch_of(run), run["id"], run["position"])
                    if not scored:
                        file.write(facts.view(np.uint8).data)
                    spill.trim(next(budgets))
            key = f"score-{scratch.folder.name[-8:]}-{number}"
            threads = client.nthreads()
            # Elsewhere if possible: this worker sets the pace, and has the least memory to spare.
            others = [address for address in threads if address != worker.address]
            where = {"workers": others, "allow_other_workers": True} if others else {}
            task = client.submit(score, job, slices.kind, number, key=key, **where)
            scoring.append((number, task))
            wait(2 * sum(threads.values()))  # facts are large, so history keeps only a little ahead
        wait(0)


def _budgets(limit: int) -> Iterator[float]:
    """The bytes that records may take, each time that it is asked."""
    process = psutil.Process()
    first = peak = process.memory_info().rss
    while True:
        peak = max(peak, process.memory_info().rss)
        yield max(_FILLED * limit - first - max(peak - _CROWDED * limit, 0), _LEAST_BYTES)
