"""The routes over the journal: decisions, labels, lists and entities.

The database is used from threads, so that a slow one holds up no payment.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from askance.engine.live.administration import Administration, JournalOffError, erasure
from askance.engine.live.summary import history_summary
from askance.errors import AskanceError
from askance.features.from_json import InvalidTransactionError
from askance.features.schema import Field
from askance.journal import decisions
from askance.journal.database import Journal
from askance.journal.decisions import Filters
from askance.model.decision import OUTCOME_NAMES, Outcome
from askance.service import limits
from askance.service.batcher import Batcher
from askance.service.problems import Problem, overloaded
from askance.service.routes import bodies
from askance.service.routes.calls import Call, Reply, answered, to_json
from askance.tables import values

Item = TypeVar("Item")

_PAGE_ROWS = 50
_THREADS, _MOST_WAITING = 4, 256


class Admin:
    def __init__(self, batcher: Batcher, journal: Journal | None) -> None:
        self._batcher, self._journal = batcher, journal
        self._threads, self._waiting = ThreadPoolExecutor(_THREADS), 0

    async def decision(self, call: Call) -> Reply:
        if not (found := await self._in_thread(self._live().decision, call.parts[0])):
            raise Problem(404, "no such decision: it is unknown, expired or erased")
        return answered(to_json(found))

    async def decisions(self, call: Call) -> Reply:
        live, query = self._live(), dict(parse_qsl(call.query.decode("latin-1")))
        instant = partial(values.instant, zone=live.model.schema.zone)
        rules: dict[str, Callable[[str], Any]] = {
            "since": instant,
            "until": instant,
            "outcome": _outcome,
            "labelled": lambda text: values.boolean(text) == 1,
            "cursor": partial(_count, most=2**62),
            "limit": partial(_count, most=limits.PAGE_ROWS),
        }
        read, problems = {}, {}
        for name, text in query.items():
            try:
                read[name] = rules[name](text)
            except KeyError:  # a filter that was ignored would give a wrong list
                problems["query"] = f"may hold only {', '.join(rules)}"
            except ValueError as error:
                problems[name] = str(error)
        if problems:
            raise Problem.of(InvalidTransactionError(problems))
        cursor, limit = read.pop("cursor", None), read.pop("limit", _PAGE_ROWS)
        found, cursor = await self._in_thread(
            decisions.page, live.journal, Filters(**read), cursor, limit
        )
        return answered(
            to_json({"decisions": found, "next_cursor": (cursor and str(cursor)) or None})
        )

    async def labels(self, call: Call) -> Reply:
        live = self._live()
        many, given, read = await _items(call.body, live.read_label)
        valid = [label for label in read if not isinstance(label, Problem)]
        if not many and isinstance(read[0], Problem):
            raise read[0].again()
        done = iter(await self._in_thread(live.label, valid, call.caller) if valid else ())
        results = [
            {"error": label.body()}
            if isinstance(label, Problem)
            else {"id": item.get("id"), **next(done)._asdict()}
            for item, label in zip(given, read, strict=True)
        ]
        return answered(to_json({"results": results} if many else results[0]))

    async def lists(self, call: Call) -> Reply:
        live = self._live()
        many, _, read = await _items(call.body, live.read_listing)
        for row, item in enumerate(read):
            if isinstance(item, Problem):
                raise Problem(422, f"row {row}: " * many + item.detail, item.fields)
        await self._in_thread(live.set_lists, read, call.caller)
        return answered(to_json({"recorded": len(read)}))

    async def lookup(self, call: Call) -> Reply:
        live = self._live()
        field, token, shown = _entity(live, call)
        recorded = await self._in_thread(live.recorded_about, token)
        recording = self._batcher.deciders.live.recording
        assert recording.store
        history = await history_summary(live.model, field, token, recording.store, recording.erased)
        return answered(
            to_json({"entity": field.name, "key": shown, "history": history, **recorded})
        )

    async def forget(self, call: Call) -> Reply:
        live, store = self._live(), self._batcher.deciders.live.recording.store
        _, token, _ = _entity(live, call)
        erased = await self._in_thread(live.erase_from_journal, token, call.caller)
        if not (store and await store.attempt(*erasure(token))):
            raise Problem(
                503, "it is erased from the journal, but history is unavailable; send it again"
            )
        return answered(to_json({"decisions_erased": erased}))

    async def _in_thread(self, work: Callable[..., Item], *arguments: Any) -> Item:
        if self._waiting >= _MOST_WAITING:
            raise overloaded()
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(work, *arguments))
        except AskanceError as error:
            raise Problem(503, str(error)) from None
        finally:
            self._waiting -= 1

    def _live(self) -> Administration:
        if not self._journal:
            raise Problem(409, str(JournalOffError()))
        return Administration(self._batcher.deciders.live.engine.model, self._journal)


async def _items(
    body: bytes, rule: Callable[[object], Item]
) -> tuple[bool, list[Any], list[Item | Problem]]:
    """Whether the body is an array, its items, and what `rule` makes of each."""
    many, given, read = bodies.is_array(body), [], list[Item | Problem]()
    for piece in bodies.array_pieces(body)[1] if many else [[bodies.parse(body)]]:
        given += piece
        for item in piece:
            try:
                read.append(rule(item))
            except InvalidTransactionError as error:
                read.append(Problem.of(error))
        await asyncio.sleep(0)
    return many, given, read


def _entity(live: Administration, call: Call) -> tuple[Field, int, str]:
    given = bodies.parse(call.body)
    if not isinstance(given, dict):
        raise Problem(422, 'the body must be {"entity": ..., "key": ...}')
    try:
        return live.entity(given.get("entity"), given.get("key"))
    except InvalidTransactionError as error:
        raise Problem.of(error) from None


def _outcome(text: str) -> Outcome:
    if text not in OUTCOME_NAMES:
        raise ValueError(f"must be one of {', '.join(OUTCOME_NAMES)}")
    return Outcome[text.upper()]


def _count(text: str, most: int) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and 0 < int(text) <= most):
        raise ValueError(f"must be a whole number from 1 to {most:,}")
    return int(text)
