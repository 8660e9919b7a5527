"""Trials in which the disk fills, rots or loses power."""

import asyncio
import os
import random
import shutil
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from askance.engine.live.places import DEFAULT_STATE
from askance.engine.live.retry_keys import RetryKeys
from askance.errors import AskanceError
from askance.journal import blocks
from askance.journal.database import Journal
from servers import Server, StartError, until
from trials_bench import Bench, Figure, send, settle, some, zero
from trials_clients import Load, Payment

PAGE = 4096
Files = dict[Path, bytes]


def files_of(server: Server) -> Files:
    found = (path for path in Path(server.state).rglob("*") if path.is_file())
    return {path.relative_to(server.state): path.read_bytes() for path in found}


def put(server: Server, files: Files) -> None:
    for name, content in files.items():
        (path := server.state / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def small_disk(bench: Bench, megabytes: int) -> Path:
    disk = bench.folder()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", disk], check=True)
    bench.servers.callback(subprocess.run, ["umount", "--lazy", disk])
    return disk


def fill(disk: Path) -> None:
    with suppress(OSError), (disk / "ballast").open("ab", 0) as file:
        while True:
            file.write(bytes(2**20))


async def full_disk(bench: Bench) -> list[Figure]:
    """The disk is full at the first start, fills under load, and is full at a restart."""
    disk, load, refusals = small_disk(bench, 96), Load(bench.stream(), pause=0.005), []
    server = bench.servers.enter_context(closing(bench.server(workers=2, state=disk / "state")))

    def start_when_full() -> None:
        fill(disk)
        before = len(server.log) if refusals else 0
        try:
            server.start()
        except StartError as error:
            refusals.append(str(error)[before:])
        (disk / "ballast").unlink()
        server.kill()
        server.start()

    start_when_full()
    async with load.on([server], 8):
        await load.more(2000)
        for _ in range(10 * bench.scaled(15, 5)):  # also whatever the service frees
            await asyncio.to_thread(fill, disk)
            await asyncio.sleep(0.1)
        held, died = server.metric("outbox_held"), server.metric("worker_restarts_total")
        (disk / "ballast").unlink()
        await load.more(2000)
    settle(server)
    server.stop()
    start_when_full()
    clear = sum("No space left" in text and "Traceback" not in text for text in refusals)
    return [
        Figure("of two starts, refused with the cause named", clear, clear == 2),
        Figure("payments answered", load.answered),
        zero("failed requests", load.failed),
        zero("processes that died", died),
        some("outbox_held, for the alert", held),
        *bench.audit(server, load.received).figures(),
    ]


async def full_outbox(bench: Bench) -> list[Figure]:
    """While the journal takes nothing, the outbox fills its disk and the service is killed."""
    figures = []
    for name, places in (("embedded", {}), ("shared", bench.shared())):
        disk, payments = small_disk(bench, 32), bench.stream()
        server = bench.server(**places or {"state": disk / "state"})
        (server.folder / DEFAULT_STATE).symlink_to(disk)
        with server:
            os.kill(server.children("writer")[0], signal.SIGSTOP)
            received = send(server, list(islice(payments, 2000)))
            server.kill()
            fill(disk)
            server.start()
            received += send(server, list(islice(payments, 500)))
            if not places:  # the journal needs room on the same disk
                await asyncio.sleep(3)
                (disk / "ballast").unlink()
            until(lambda own=server: not own.metric("outbox_held"))
            audit = bench.audit(server, received).figures()
            figures += [zero("processes that died", server.metric("worker_restarts_total"))]
            figures += [one._replace(name=f"{name}: {one.name}") for one in audit]
    return figures


def all_found(bench: Bench, server: Server, received: list[tuple[Payment, bytes]]) -> bool:
    """Whether the journal's index leads to each."""
    keys = RetryKeys(bench.model.schema, bench.model.key)
    ids = [blocks.id_number(keys.of_decision_id(payment["id"])) for payment, _ in received]
    with closing(Journal(server.journal, bench.model.key)) as journal, journal.reading() as link:
        return len(blocks.positions_of(journal, link, ids)) == len(ids)


async def flipped_bits(bench: Bench) -> list[Figure]:
    """One bit flipped in the files of a killed service: history, the journal or the outbox."""
    payments = bench.stream()
    with bench.server() as server:
        received = send(server, first := list(islice(payments, 1500)))
        settle(server)
        server.stop()
        server.start()
        os.kill(server.children("writer")[0], signal.SIGSTOP)
        for _ in range(10):
            received += send(server, list(islice(payments, 30)))
        server.kill()
        files = files_of(server)
    # They meet every record, since damage to one is found when it is next read.
    met = {(name, one[name]): one for one, _ in received for name in ("card", "merchant")}
    probes = [one | {"id": f"probe-{at}"} for at, one in enumerate(met.values())]
    (outbox, *_) = (name for name in files if name.parent.name == "outbox" and name.suffix)
    targets = [*[Path("data.mdb")] * 6, *[Path("journal.sqlite")] * 3, outbox]

    def flip(seed: int) -> str:
        rng, name = random.Random(seed), targets[seed % len(targets)]
        content = bytearray(files[name])
        # Never in the zeros that pad a page, where it would mostly do nothing.
        while not any(content[(at := rng.randrange(len(content))) : at + 8]):
            pass
        content[at] ^= 1 << rng.randrange(8)
        with closing(bench.server()) as victim:
            put(victim, files | {name: bytes(content)})
            try:
                victim.start()
                every = received + send(victim, probes)
                settle(victim, 30)
                audit = bench.audit(victim, every)._asdict()
                faults = [fault for fault, count in audit.items() if count]
                faults += ["retries"] * (send(victim, first) != received[: len(first)])
                faults += ["lookups"] * (not all_found(bench, victim, every))
            except StartError:
                return f"{name.suffix}: DID NOT START"
            except (TimeoutError, AskanceError) as error:
                faults = [type(error).__name__]
            told = "damaged" in victim.log or victim.metric("journal_down")
        if not faults:
            shutil.rmtree(victim.folder)
            return f"{name.suffix}: {'mended' if told else 'harmless'}"
        return f"{name.suffix}: {', '.join(faults)}: {'reported' if told else 'SILENT'}"

    with ThreadPoolExecutor(4) as pool:
        outcomes = Counter(pool.map(flip, range(bench.scaled(200, 10))))
    failing = "DID NOT START", "SILENT"
    return [Figure(name, n, not name.endswith(failing)) for name, n in sorted(outcomes.items())]


def after_power_cut(states: list[Files], rng: random.Random) -> Files:
    """The first state is on the disk. Each page written since is there as at any later one, or not
    at all. SQLite syncs each commit, so its files stay as they last were."""
    left, weights = {}, rng.choice([(1, 1, 1), (1, 0, 0), (1, 1, 50), (50, 1, 1)])
    for name in {name: None for state in states for name in state}:
        # An outbox file that has been renamed since still has the pages that it had.
        versions = [state.get(name, state.get(name.with_suffix(".out"), b"")) for state in states]
        if "sqlite" in name.name or not versions[-1]:
            left |= {name: versions[-1]} if name in states[-1] else {}
            continue
        size = rng.choice([len(versions[0]), len(versions[-1]), len(versions[-1])])
        pages = (
            (rng.choices(versions, weights)[0][at : at + PAGE] or b"").ljust(PAGE, b"\0")
            for at in range(0, size, PAGE)
        )
        left[name] = b"".join(pages)[:size]
    return left


async def power_cuts(bench: Bench) -> list[Figure]:
    """Under load, pages written since the last sync are dropped or reordered."""
    load, rng, cuts = Load(bench.stream(), pause=0.005), random.Random(0), bench.scaled(20, 2)
    exposed, resets = list[tuple[Payment, bytes]](), 0.0

    def snapshot() -> Files:
        os.killpg(server.pid, signal.SIGSTOP)
        for pid in server.children():
            until(lambda own=pid: ") T " in Path(f"/proc/{own}/stat").read_text())
        return files_of(server)

    with bench.server(workers=2) as server:
        async with load.on([server], 8):
            for _ in range(cuts):
                await load.more(rng.randrange(300, 1500))
                synced, states = load.answered, [snapshot()]
                for _ in range(2):
                    os.killpg(server.pid, signal.SIGCONT)
                    await asyncio.sleep(rng.uniform(0.02, 0.5))
                    states.append(snapshot())
                await asyncio.to_thread(server.kill)
                exposed += load.received[synced:]
                put(server, after_power_cut(states, rng))
                await asyncio.to_thread(server.start)
                resets += await asyncio.to_thread(server.metric, "store_resets_total")
        settle(server)
        recorded = bench.recorded(server)
        lost = {sent["id"] for sent, _ in exposed if not recorded.get(str(sent["id"]))}
        kept = bench.audit(server, [pair for pair in load.received if pair[0]["id"] not in lost])
        # History may have kept a payment that the outbox lost, but holds none that was never sent.
        audit = kept._replace(overcounted=bench.audit(server, load.received).overcounted)
    return [
        Figure("cuts", cuts),
        Figure("after which history was rebuilt", resets),
        Figure("payments answered", load.answered),
        Figure(f"of the {len(exposed):,} since a last sync, lost", len(lost)),
        *audit.figures(),
    ]
