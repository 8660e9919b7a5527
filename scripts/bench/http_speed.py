"""Each route on one core, beside its peers. Needs Linux, two cores and wrk.

All of a service's processes share one core, and it runs with API keys, attributions and metrics.
The load generator, Redis and PostgreSQL share a second. "Everything on" is two entities, ids, the
journal, a model that learned from labels, and ten rules.
"""

import argparse
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import askance
from askance.engine.live.administration import Administration
from askance.journal.database import Journal
from harness import one_thread
from load import KEY, Traffic, templates
from peers import MLServer, Script
from races import CLIENT_CORE, Entrant, latencies, on_server_core, race
from servers import Postgresql, Process, Redis, Server
from workloads import card_model, card_rules, later_payments, numbers

BATCH_ROWS, BATCH, INFER = 1000, "/v1/score/batch", "/v2/models/model/infer"


@cache
def card_templates(*, tensors: bool = False) -> list[str]:
    return templates(later_payments(100_000), tensors=tensors)


class Stage(ExitStack):
    """Starts one table's servers, and stops them on leaving."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        super().__init__()
        self.options, self._scratch = options, scratch
        self.timing, self.models = (options.seconds, options.rounds), options.folder or scratch

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))

    def start(self, server: Process) -> Process:
        return self.enter_context(on_server_core(server))

    def cards(
        self,
        name: str,
        /,
        *,
        labels: bool = True,
        rules: int = 10,
        listed: int = 0,
        **options: object,
    ) -> Entrant:
        path, folder = self.models / f"{'' if labels else 'un'}labelled.askance", self.folder()
        model = card_model(path, labels=labels)
        if rules:
            options["policy"] = folder / "policy.toml"
            (folder / "policy.toml").write_text(card_rules(rules))
        server = Server(folder, path, api_keys=[KEY], name="model", **options)
        if listed:  # of which fifty are in the traffic
            with closing(Journal(server.journal, model.key)) as journal:
                live, keys = Administration(model, journal), range(0, 100 * listed, 100)
                given = ({"entity": "customer", "key": key, "list": "block"} for key in keys)
                live.set_lists([*map(live.read_listing, given)], "benchmark")
        return Entrant(name, self.start(server), Traffic(card_templates()))

    def shared(self) -> Entrant:
        redis = self.enter_context(Redis(self.folder()))
        journal = self.enter_context(Postgresql(self.folder())).new_database()
        return self.cards("Everything on, Redis and PostgreSQL", state=redis.url, journal=journal)

    def stateless(self, features: int) -> Entrant:
        rows, path = numbers(104_000, features), self.models / f"numbers-{features}.askance"
        if not path.exists():
            askance.train(rows.head(-4000)).save(path)
        server = self.start(Server(self.folder(), path, api_keys=[KEY], name="model"))
        return Entrant("Stateless", server, Traffic(templates(rows.tail(4000))))

    def stateless_peer(self, features: int = 30) -> Entrant:
        server = self.start(Script(self.folder(), "peer_service", features))
        return Entrant("FastAPI + coniferest", server, Traffic(templates(numbers(4000, features))))

    def full_peer(self) -> Entrant:
        redis = self.enter_context(Redis(self.folder()))
        server = self.start(Script(self.folder(), "peer_full_service", redis.port))
        return Entrant("FastAPI + Redis + LightGBM + log", server, Traffic(card_templates()))

    def peers(self, *makers: Callable[[], Entrant]) -> list[Entrant]:
        return [] if self.options.alone else [make() for make in makers]


def in_batches(entrant: Entrant) -> Entrant:
    return Entrant(f"{entrant.name}, {BATCH}", entrant.server, entrant.traffic, BATCH, BATCH_ROWS)


def everything(stage: Stage) -> None:
    ours = stage.cards("Everything on")
    race("/v1/score", [ours, *stage.peers(stage.stateless_peer, stage.full_peer)], *stage.timing)


def shared(stage: Stage) -> None:
    race("/v1/score, as replicas", [stage.shared(), *stage.peers(stage.full_peer)], *stage.timing)


def batch(stage: Stage) -> None:
    ours = [stage.cards("Everything on"), *stage.peers(stage.shared)]
    race(f"Batches of {BATCH_ROWS:,}", [*map(in_batches, ours)], *stage.timing)


def infer(stage: Stage) -> None:
    ours = stage.cards("Everything on")
    ours.path, ours.traffic = INFER, Traffic(card_templates(tensors=True))
    race("/v2 infer, one row", [ours, *stage.peers(stage.stateless_peer)], *stage.timing)


def latency(stage: Stage) -> None:
    def idle() -> Entrant:
        server = stage.start(Script(stage.folder(), "idle_service"))
        return Entrant("A server that does nothing", server, Traffic(card_templates()))

    others = stage.peers(stage.shared, lambda: stage.stateless(30), stage.stateless_peer, idle)
    latencies("/v1/score", [stage.cards("Everything on"), *others], *stage.timing)


def journal(stage: Stage) -> None:
    on = stage.cards("Journal on", labels=False, rules=0)
    off = stage.peers(lambda: stage.cards("Journal off", labels=False, rules=0, journal="off"))
    race("/v1/score, two entities and ids", [on, *off], *stage.timing)


def policy(stage: Stage) -> None:
    on = stage.cards("50 rules, 100,000 listed", rules=50, listed=100_000)
    off = stage.peers(lambda: stage.cards("Neither", rules=0))
    race("/v1/score, rules and lists", [on, *off], *stage.timing)


def stateless(stage: Stage) -> None:
    for features in map(int, stage.options.features.split(",")):
        ours, tensors = (
            stage.stateless(features),
            templates(numbers(104_000, features).tail(4000), tensors=True),
        )
        entrants = [ours, in_batches(ours), Entrant("/v2", ours.server, Traffic(tensors), INFER)]
        if stage.options.mlserver and features == 30:
            server = stage.start(MLServer(stage.folder(), stage.options.mlserver))
            entrants.append(Entrant("MLServer + scikit-learn", server, Traffic(tensors), INFER))
        entrants += stage.peers(lambda own=features: stage.stateless_peer(own))
        race(f"Stateless, {features} features", entrants, *stage.timing)
        stage.close()


TABLES = {
    table.__name__: table
    for table in (everything, shared, batch, infer, latency, journal, policy, stateless)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seconds", type=int, default=4, help="of each run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="without what it is compared with")
    parser.add_argument("--folder", type=Path, help="keeps the trained models for reuse")
    parser.add_argument("--features", default="30", help="of the stateless models: 5,30,300")
    parser.add_argument("--mlserver", type=Path, help="a virtual environment with mlserver-sklearn")
    options = parser.parse_args()
    options.folder = options.folder and options.folder.absolute()
    one_thread()
    os.sched_setaffinity(0, {CLIENT_CORE})
    with TemporaryDirectory() as scratch:
        for name in options.only:
            with Stage(options, Path(scratch)) as stage:
                TABLES[name](stage)


if __name__ == "__main__":
    main()
