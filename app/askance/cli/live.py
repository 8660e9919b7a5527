"""`askance backfill`, `label`, `export` and `forget`: the commands that touch live data."""

import asyncio
import gc
import getpass
import math
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

import polars as pl

from askance.cli.terminal import err, note, progress, require_separate, say
from askance.engine.labels import read_labels
from askance.engine.live.administration import Administration, erasure, new_label, open_journal
from askance.engine.live.backfill import Backfill
from askance.engine.live.export import exported
from askance.engine.live.keeper import Keeper
from askance.engine.live.places import Places
from askance.engine.live.stored_records import rehearsed_facts
from askance.engine.model import Model, load
from askance.errors import AskanceError, require
from askance.features.from_json import InvalidTransactionError
from askance.history import store as stores
from askance.history.receipts import PROGRESS, progress_of
from askance.history.store import StoreUnavailableError, Tables
from askance.journal import labels, lists
from askance.journal.database import Journal
from askance.model.description import example
from askance.tables import values
from askance.tables.options import ReadOptions
from askance.tables.table import open_table
from askance.tables.write import check_output, write_table

Result = TypeVar("Result")

_WHO = "command line"


def backfill(model_path: Path, data: list[Path], places: Places, read: ReadOptions) -> None:
    model = _load(model_path)
    require(model.schema.stateful, "this model has no --entity and no --id, so it keeps no history")
    journal = open_journal(model, places) if places.journal_for(model.schema) else None
    with progress() as report:
        report("Reading", 0)
        table = open_table(data, read, model.provenance.read)

        async def work(keeper: Keeper) -> Counter[str]:
            filling = Backfill(keeper.entering, journal)
            await filling.run(table, lambda done: report("Backfilling", done))
            if journal:
                await keeper.follow(lambda _: True)  # labels may have been waiting for these
            return filling.counts

        counts = _with_history(model, places, journal, work)
    for text in table.notes:
        note(text)
    if counts["untimed"]:
        note(f"{counts['untimed']:,} rows have no time, so they take no part in history.")
    if counts["erased"]:
        note(f"{counts['erased']:,} rows are of entities erased since, and were left out.")
    say(f"Added {counts['added']:,} payments to history; it held {counts['held']:,} already.", err)


def label(model_path: Path, path: Path, places: Places, read: ReadOptions) -> None:
    model = _load(model_path)
    live = Administration(model, journal := open_journal(model, places, existing=True))
    given = read_labels(path, model.schema, read, alone=True).standing()
    keys = map(live.keys.of_id, given.ids.to_list())
    new = [*map(new_label, keys, given.values.tolist(), given.known_at.tolist())]
    try:
        results = Counter(labels.add(journal, new, who=_WHO, must_match=True))
    except labels.NoMatchError:
        raise AskanceError(
            f"none of the {len(new):,} ids is in the journal in {journal.where}, so nothing was "
            "recorded. Check the id column; for payments from before the service, run askance "
            "backfill"
        ) from None
    counts = Counter[str]()
    for (status, matched), count in results.items():
        counts.update({status: count, "unmatched": 0 if matched else count})
    for text in given.notes:
        note(text)
    if unmatched := counts["unmatched"]:
        note(f"{unmatched:,} ids match no payment yet. Their labels wait in the journal for one.")
    if counts["superseded"]:
        note(f"{counts['superseded']:,} labels gave way to ones that became known later.")
    say(
        f"Recorded {counts['recorded']:,} labels; the journal had {counts['unchanged']:,} already.",
        err,
    )
    if model.schema.stateful:
        _with_history(model, places, journal, lambda _: asyncio.sleep(0))


def export(model_path: Path, out: Path, since: str | None, places: Places) -> None:
    check_output(out)
    require_separate(out, [model_path])
    model, rows = _load(model_path), 0
    try:
        start = values.instant(since, model.schema.zone)
    except ValueError as error:
        raise AskanceError(f"--since {error}") from None

    def counted(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += len(frame)
            yield frame

    journal = open_journal(model, places, existing=True)
    write_table(counted(exported(journal, 0.0 if math.isnan(start) else start)), out)
    say(f"Wrote {rows:,} decisions to {out}.", err)


def forget(model_path: Path, entity: str, places: Places) -> None:
    model = _load(model_path)
    live = Administration(model, open_journal(model, places, existing=True))
    lines = (
        [getpass.getpass(f"{entity}: ")] if sys.stdin.isatty() else sys.stdin.read().splitlines()
    )
    tokens = []
    for number, line in enumerate(lines, 1):
        try:
            tokens += [live.entity(entity, line)[1]] if line.strip() else []
        except InvalidTransactionError as error:
            where = "--" if "entity" in error.problems else f"line {number}: the "
            raise AskanceError(f"{where}{error}; nothing was erased") from None
    require(tokens, "give the keys on standard input, one on each line")
    erased = [live.erase_from_journal(token, _WHO) for token in dict.fromkeys(tokens)]

    async def work(keeper: Keeper) -> None:
        for token in tokens:
            await keeper.entering.transact(*erasure(token))

    _with_history(model, places, live.journal, work)
    if unknown := erased.count(0):
        note(f"{unknown:,} of the keys had no payment in the journal.")
    say(f"Forgot {len(erased):,} of {entity}, with {sum(erased):,} payments in the journal.", err)


def _load(model_path: Path) -> Model:
    # Entries come by the hundred thousand and form no cycles. Searching them only costs time.
    gc.set_threshold(1_000_000)
    return load(model_path)


def _with_history(
    model: Model,
    places: Places,
    journal: Journal | None,
    work: Callable[[Keeper], Awaitable[Result]],
) -> Result:
    """Bring the store up to date with the journal, and then do `work`."""
    store = places.store_for(model.schema, wait=10.0)
    assert store
    rehearsed_facts(model, model.decoder.batch([model.decoder.row(example(model))]))

    async def run() -> Result:
        try:
            await store.open(repair=True)
            (noted,) = (await stores.read(store, Tables([], [], [PROGRESS]))).notes
            followed = progress_of(noted).journal if noted else ""
            own = journal.name if journal and (journal.exists() or not followed) else ""
            require(
                followed in ("", own) or (places.journal and not journal),
                "this store follows another journal; give the --journal that serve has",
            )
            erased = {}
            if journal:
                with journal.reading() as connection:
                    erased = lists.erasures(connection)
            keeper = Keeper(model, store, journal, erased)
            await (keeper.follow(lambda _: True) if journal else keeper.progress())
            return await work(keeper)
        except StoreUnavailableError as error:
            raise AskanceError(
                f"history is unavailable ({error}); run this again, which counts nothing twice"
            ) from None
        finally:
            await store.close()

    return asyncio.run(run())
