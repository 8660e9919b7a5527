"""Scoring Parquet files on a Dask cluster: the stages of a run, in order."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

from askance.cluster import results, rows
from askance.cluster.connection import connected
from askance.cluster.job import Inputs, Job, Opened
from askance.cluster.replay import Slices, replay
from askance.cluster.scratch import scratch_for
from askance.engine.labels import Labels
from askance.engine.replayed_labels import labels_to_replay
from askance.engine.row_labels import LabelEntries, row_labels
from askance.engine.table_scoring import TimeSurvey, scoring_notes
from askance.errors import require
from askance.features.from_table import TableDecoder

SPAN_ROWS, _SPAN_CELLS = 100_000, 4_000_000
_EXTENSIONS = (".parquet", ".pq")

Report = Callable[[str, float], None]


def parquet_files(data: Sequence[Path]) -> tuple[Path, ...]:
    """A folder stands for those within it, by path. Hidden ones are writers' unfinished work."""
    files: list[Path] = []
    for given in data:
        found = [given]
        if given.is_dir():
            found = [
                path
                for path in sorted(given.rglob("*"))
                if path.suffix.lower() in _EXTENSIONS
                and not path.is_dir()
                and not any(name[0] in "._" for name in path.relative_to(given).parts)
            ]
            require(found, f"{given} holds no Parquet files")
        require(given.exists(), f"{given} does not exist")
        require(found[0].suffix.lower() in _EXTENSIONS, f"--cluster reads Parquet, not {given}")
        files += found
    return tuple(path.absolute() for path in files)


def score_on_cluster(
    where: str,
    inputs: Inputs,
    out: Path,
    *,
    labels: Path | None = None,
    label_delay: str | None = None,
    note: Callable[[str], None] = lambda _: None,
    report: Report = lambda *_: None,
) -> Counter[str]:
    """Writes the folder `out`, and returns how many rows it has, flags and each outcome."""
    engine, table = opened = Opened.of(inputs)
    model, counts = engine.model, Counter[str]()
    decoder = TableDecoder(model.schema, model.key, table)
    decoder.require_columns()
    given, delay = labels_to_replay(model, labels, label_delay, inputs.read, note)
    spans = table.spans(min(SPAN_ROWS, _SPAN_CELLS // len(table.columns)))
    with scratch_for(out) as scratch, connected(where) as client:
        run = _Run(client, Job(inputs, opened.versions(), scratch), report)
        decoded = run.each("Reading", rows.decode, enumerate(spans))
        signs = sorted({one.currency for one in decoded if one.currency})
        require(
            len(signs) < 2,
            f"the amounts have several currency signs ({', '.join(signs)}); put each row's "
            "currency in a column of its own, and train with --currency",
        )
        survey = sum((one.survey for one in decoded), TimeSurvey())
        verdicts = LabelEntries.join()
        if given is not None:
            verdicts = run.verdicts(given, delay, len(spans), note)
        for text in scoring_notes(decoder, survey):
            note(text)
        slices = Slices(rows.DECODED, len(spans) if table.rows else 0, survey.warm)
        holders = [[number] for number in range(len(spans))]
        if not survey.ordered:
            slices, holders = run.sort(slices)
        if model.history:
            run.each("Finding retries", rows.find_repeated, [(len(spans),)])
            run.replay(slices, verdicts)
        else:
            run.each("Scoring", results.score, [(slices.kind, n) for n in range(slices.number)])
        parts = zip(range(len(spans)), spans, holders, strict=True)
        for part in run.each("Writing", results.write_part, parts):
            counts.update(part)
    for span, one in zip(spans, decoded, strict=True):
        table.add_unread(span, one.unread)
    for text in table.notes:
        note(text)
    return counts


class _Run:
    def __init__(self, client: Client, job: Job, report: Report) -> None:
        self._client, self._job, self._report = client, job, report

    def each(self, stage: str, task: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> Any:
        """The results in order, so that an error is always that of the first bad row."""
        self._report(stage, 0)
        tasks = [self._submit(task, *arguments) for arguments in calls]
        done = []
        for one in tasks:
            done.append(one.result())
            self._report(stage, len(done) / len(tasks))
            one.release()  # or Dask would make it again if its worker died
        return done

    def verdicts(
        self, labels: Labels, delay: float | None, spans: int, note: Callable[[str], None]
    ) -> LabelEntries:
        """Those that history hears of: the labels of payments that were ever called fraud."""
        self._job.scratch.save(np.unique(labels.hashes), rows.LABELLED)
        calls = [(number,) for number in range(spans)]
        found = np.concatenate(self.each("Joining labels", rows.labelled_rows, calls))
        joined = row_labels(found["id"], found["times"], LabelEntries.join(), labels, delay)
        for text in joined.reading_notes:
            note(text)
        timed = joined.timed._replace(rows=found["position"][joined.timed.rows])
        return timed.take(np.isin(timed.rows, timed.rows[timed.values == 1]))

    def sort(self, spans: Slices) -> tuple[Slices, list[list[int]]]:
        """The slices in order of time, and for each span those that hold its rows."""
        bounds = rows.bounds(self.each("Sorting", rows.sort, [(n,) for n in range(spans.number)]))
        calls = [(n, bounds[n : n + 2], spans.number) for n in range(len(bounds) - 1)]
        holders: list[list[int]] = [[] for _ in range(spans.number)]
        for number, sources in enumerate(self.each("Merging", rows.gather, calls)):
            for span in sources:
                holders[span].append(number)
        return spans._replace(kind=rows.SLICE, number=len(calls)), holders

    def replay(self, slices: Slices, labels: LabelEntries) -> None:
        task, scored = self._submit(replay, slices, labels), 0
        while not task.done():
            while self._job.scratch.path(results.RESULTS, scored).exists():
                scored += 1
            self._report("Scoring", scored / max(slices.number, 1))
            with suppress(TimeoutError):
                task.exception(timeout=0.1)
        task.result()

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(task, self._job, *arguments, pure=False)
