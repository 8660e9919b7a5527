"""What the trials share: models, payments, servers, and the audit of what became of each answer."""

import asyncio
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import orjson

import askance
from askance.journal import blocks
from askance.journal.database import Journal
from askance.journal.outbox import file_sizes
from askance.training.simulation import simulate_payments
from servers import Postgresql, Redis, Server, until
from trials_clients import Payment
from trials_warm import Forker, WarmServer

_ROLES = {"id": "id", "time": "time", "amount": "amount", "entity": ["card", "merchant"]}
_LATER_ROWS = 8000


class Figure(NamedTuple):
    name: str
    value: object
    passed: bool | None = None  # None where there is no target


def zero(name: str, count: float) -> Figure:
    return Figure(name, count, count == 0)


def some(name: str, count: float) -> Figure:
    return Figure(name, count, count > 0)


def below(name: str, value: float, limit: float) -> Figure:
    return Figure(f"{name} (under {limit:g})", round(value, 1), value < limit)


class Audit(NamedTuple):
    """Counts of what went wrong."""

    missing: int
    twice: int
    different: int
    uncounted: int  # by history, for a card or a merchant
    overcounted: int

    def figures(self) -> list[Figure]:
        names = (
            *("answers missing from the journal", "payments in it twice"),
            "answers that differ from it",
            *("payments missing from an entity's history", "or in it twice"),
        )
        return [*map(zero, names, self)]


class Bench:
    """`servers` holds what one trial has started."""

    def __init__(self, folder: Path, scale: float, stack: ExitStack) -> None:
        self._folder, self._scale, self.servers = folder, scale, ExitStack()
        payments = simulate_payments(cards=400, days=60)
        past, later = payments[:-_LATER_ROWS], payments[-_LATER_ROWS:].drop("id", "fraud")
        taught = {"label": "fraud", "label_delay": "1d", **_ROLES}
        self.models = [askance.train(past, seed=seed, **taught) for seed in (0, 1)]
        self.model, self.payments = self.models[0], orjson.loads(later.write_json())
        self._times = later["time"].to_list()
        self.model.save(folder / "first.askance")
        self._forker = stack.enter_context(Forker(folder / "first.askance"))

    def scaled(self, full: int, least: int = 1) -> int:
        return max(round(full * self._scale), least)

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self._folder))

    def server(self, *, warm: bool = True, **options: Any) -> Server:
        path = (folder := self.folder()) / "live.askance"
        path.write_bytes((self._folder / "first.askance").read_bytes())
        if warm:
            return WarmServer(self._forker, folder, path, **options)
        return Server(folder, path, **options)

    def redis(self) -> Redis:
        return self.servers.enter_context(Redis(self.folder(), "--appendonly", "yes"))

    def postgresql(self) -> Postgresql:
        return self.servers.enter_context(Postgresql(self.folder()))

    def shared(self) -> dict[str, str]:
        return {"state": self.redis().url, "journal": self.postgresql().new_database()}

    def stream(self, **fixed: object) -> Iterator[Payment]:
        """Without end, each with a new id, and each lap later than the last."""
        ids, lap = itertools.count(), timedelta((self._times[-1] - self._times[0]).days + 1)
        for laps in itertools.count():
            for payment, time in zip(self.payments, self._times, strict=True):
                yield payment | fixed | {"id": next(ids), "time": (time + laps * lap).isoformat()}

    def recorded(self, server: Server) -> dict[str, list[Any]]:
        """The journal's answers, by id."""
        found = defaultdict(list)
        with closing(Journal(server.journal, self.model.key)) as journal:
            for part in blocks.by_form(itertools.chain.from_iterable(blocks.everything(journal))):
                for answer in part.answers():
                    found[answer["decision_id"]].append(answer)
        return found

    def audit(self, server: Server, received: Sequence[tuple[Payment, bytes]]) -> Audit:
        settle(server)
        recorded = self.recorded(server)
        pairs = [(orjson.loads(body), recorded[str(sent["id"])]) for sent, body in received]
        rows = self.model.decoder.rows([payment for payment, _ in received])
        sent = Counter(token for row in rows for token in row.tokens[:2])
        counted = Counter(dict(zip(sent, server.counted(self.model, [*sent]), strict=True)))
        return Audit(
            sum(not own for _, own in pairs),
            sum(len(own) > 1 for own in recorded.values()),
            sum(bool(own) and answer not in own for answer, own in pairs),
            (sent - counted).total(),
            (counted - sent).total(),
        )


def send(server: Server, payments: list[Payment]) -> list[tuple[Payment, bytes]]:
    answers = server.http.post("/v1/score/batch", json=payments).raise_for_status().json()
    return list(zip(payments, map(orjson.dumps, answers["results"]), strict=True))


def settle(server: Server, seconds: float = 60) -> None:
    """Wait until the outbox is empty, and history is in use."""
    folders = [*server.folder.glob("*/outbox*"), Path(server.state, "outbox")]
    until(lambda: not any(map(file_sizes, folders)), seconds)
    until(lambda: not server.metric("store_down_workers"), seconds)


async def metric_reaches(server: Server, value: float, name: str, **labels: str) -> None:
    await asyncio.to_thread(until, lambda: server.metric(name, **labels) == value, 120)


async def restart(server: Server) -> None:
    await asyncio.to_thread(server.kill)
    await asyncio.to_thread(server.start)
