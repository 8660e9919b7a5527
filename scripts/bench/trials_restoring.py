"""Trials in which history or the journal is lost, and comes back as docs/operations.md says."""

import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

from askance.addresses import escaped
from servers import Server, postgresql_program, until
from trials_bench import Bench, Figure, send, settle, zero
from trials_clients import Payment


async def rebuilds(bench: Bench) -> list[Figure]:
    """History is deleted, and the next 1,000 answers compared with a service that kept it."""
    payments, figures = bench.stream(), []
    past, coming = list(islice(payments, bench.scaled(20_000))), list(islice(payments, 1000))
    labels = [{"id": one["id"], "label": at % 3 > 0} for at, one in enumerate(past[::40])]

    def answers(lose: str = "", **places: str) -> list[tuple[Payment, bytes]]:
        with bench.server(**places) as server:
            for start in range(0, len(past), 100):
                send(server, past[start : start + 100])
            server.http.post("/v1/labels", json=labels).raise_for_status()
            settle(server)
            time.sleep(2)  # labels are applied within this
            if lose == "stopped":
                server.stop()
            if lose:
                redis.call("FLUSHALL") if places else Path(server.state, "data.mdb").unlink()
            if lose == "stopped":
                server.start()
            elif lose:
                until(lambda: server.metric("store_resets_total"))
                time.sleep(1)
            settle(server)
            return send(server, coming)

    expected, redis, database = answers(), bench.redis(), bench.postgresql()
    for lose in ("stopped", "running"):
        redis.call("FLUSHALL")
        shared = {"state": redis.url, "journal": database.new_database()}
        for name, places in (("embedded", {}), ("Redis", shared)):
            wrong = sum(a != b for a, b in zip(answers(lose, **places), expected, strict=True))
            figures.append(zero(f"answers that differ: {name}, deleted while {lose}", wrong))
    return figures


def _run(server: Server, *command: object) -> None:
    subprocess.run([*map(str, command)], cwd=server.folder, check=True)


async def backups(bench: Bench) -> list[Figure]:
    """The embedded store, SQLite and PostgreSQL, backed up while serving and later restored."""

    def embedded(server: Server, restoring: bool) -> None:
        if restoring:
            (server.folder / "backup/data.mdb").replace(Path(server.state, "data.mdb"))
        else:
            copy = sys.executable, "-m", "lmdb", "copy", "--compact"
            _run(server, *copy, "--env", server.state, "backup")

    def sqlite(server: Server, restoring: bool) -> None:
        if restoring:
            for path in Path(server.state).glob("journal.sqlite*"):
                path.unlink()
            (server.folder / "backup").replace(server.journal)
        else:
            _run(server, "sqlite3", server.journal, "VACUUM INTO 'backup'")

    def postgresql(server: Server, restoring: bool) -> None:
        program = postgresql_program("pg_restore" if restoring else "pg_dump")
        options = ["--clean", "backup"] if restoring else ["--format=custom", "--file=backup"]
        _run(server, program, f"--dbname={escaped(server.journal)}", *options)

    payments, figures = bench.stream(), []
    for copy, places in ((embedded, {}), (sqlite, {}), (postgresql, bench.shared())):
        with bench.server(**places) as server:
            before = send(server, list(islice(payments, 1000)))
            settle(server)
            copy(server, False)
            between = send(server, list(islice(payments, 1000)))
            settle(server)
            server.stop()
            copy(server, True)
            server.start()
            after = send(server, list(islice(payments, 1500)))
            audit = bench.audit(server, before + between + after)
            # History keeps what a restored journal lacks.
            audit = audit._replace(missing=audit.missing - len(between) * (copy is not embedded))
            figures += [
                one._replace(name=f"{copy.__name__}: {one.name}") for one in audit.figures()
            ]
    return figures
