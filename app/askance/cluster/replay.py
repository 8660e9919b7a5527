"""The one task that takes every slice through history, and hands each on to be scored.

A payment reads and changes the records of all its entities and category values at once, and what
it writes in one depends on the others. So no split by key gives the scores of one machine.
"""

from collections import deque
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
from askance.engine.row_labels import Verdicts
from askance.engine.table_replay import TableReplay

_ROWS_AT_ONCE = 25_000
# Of a worker's limit, what it may fill before records go to disk. Dask pauses it at 0.8.
_MEMORY_SHARE, _LEAST_MEMORY = 0.55, 2**26


class Slices(NamedTuple):
    kind: str  # of scratch file
    number: int
    warm: bool


def replay(job: Job, slices: Slices, labels: Verdicts) -> None:
    """If its worker dies, it starts again on another, and skips the scoring that is done."""
    engine, table = job.open()
    scratch, worker = job.scratch, get_worker()
    limit = worker.memory_manager.memory_limit or psutil.virtual_memory().total
    budget = max(_MEMORY_SHARE * limit - psutil.Process().memory_info().rss, _LEAST_MEMORY)
    with (
        worker_client() as client,
        TemporaryDirectory(dir=worker.local_directory) as folder,
        closing(Spill(Path(folder, "records"), budget)) as spill,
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
                    spill.trim()
            key = f"score-{scratch.folder.name[-8:]}-{number}"
            scoring.append((number, client.submit(score, job, slices.kind, number, key=key)))
            # Facts are large, so history keeps only a little ahead.
            wait(2 * sum(client.nthreads().values()))
        wait(0)
