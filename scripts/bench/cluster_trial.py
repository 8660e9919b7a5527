"""`score --cluster` on capped workers, one of them killed, against the scores of one machine."""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil
from distributed import Client

import askance
from harness import duration, print_table
from workloads import CARD_ROLES, card_payments

_END, _FILE_ROWS, _TRAINING_CUSTOMERS = 1.7e9, 1_000_000, 700
_RESULTS = ["id", "score", "p_value", "flagged", "reasons", "fraud_probability", "outcome", "rule"]
_POLICY = """
[[rule]]
name = "busy"
when = "customer.count_1h >= 4"
outcome = "decline"
"""


def prepare(folder: Path, rows: int) -> None:
    """A fifth of the payments are at one terminal, some are retried, and files are unordered."""
    at = pl.col("id")
    payments = card_payments(rows, _END).with_columns(
        terminal=pl.when(at % 5 == 0).then(-1).otherwise("terminal")
    )
    frauds = payments.filter(pl.col("terminal") % 200 == 7)
    past = payments.filter(pl.col("customer") < _TRAINING_CUSTOMERS)
    labels = frauds.select("id", known_at=pl.col("time") + pl.duration(days=7))
    labels.write_parquet(folder / "labels.parquet")
    askance.train(past, labels=folder / "labels.parquet", **CARD_ROLES).save(folder / "model")
    (folder / "policy.toml").write_text(_POLICY)
    (folder / "data").mkdir()
    files = list(payments.iter_slices(min(_FILE_ROWS, rows // 4)))
    for number, at in enumerate(np.random.default_rng(0).permutation(len(files))):
        files[at].vstack(files[at][::1000]).write_parquet(folder / f"data/{number:04}.parquet")


def start(stack: ExitStack, folder: Path, *line: object, **variables: str) -> psutil.Popen:
    log = stack.enter_context((folder / "log").open("a"))
    command, environment = [sys.executable, "-m", *map(str, line)], os.environ | variables
    process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log, env=environment)
    stack.callback(process.wait)
    stack.callback(lambda: process.poll() is None and process.terminate())
    return process


def start_cluster(stack: ExitStack, folder: Path, workers: int, memory: str) -> Client:
    private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    found = folder / "scheduler.json"
    options = "--port", 0, "--scheduler-file", found
    start(stack, folder, "distributed.cli.dask_scheduler", *options, *private)
    while not found.exists() or not found.read_text().endswith("}"):
        time.sleep(0.1)
    address = json.loads(found.read_text())["address"]
    options = "--nworkers", workers, "--nthreads", 1, "--memory-limit", memory
    line = "distributed.cli.dask_worker", address, *options, "--local-directory", folder
    start(stack, folder, *line, *private, POLARS_MAX_THREADS="1")
    client = stack.enter_context(Client(address))
    client.wait_for_workers(workers, 120)
    return client


def peak_of(process: psutil.Process) -> int:
    """The kernel's own high-water mark, which no sampling can miss; 0 once it has gone."""
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    except (OSError, IndexError):
        return 0


def kill_history(client: Client) -> bool:
    for worker, keys in client.processing().items():
        if any(key.startswith("replay") for key in keys):
            psutil.Process(client.run(os.getpid, workers=[worker])[worker]).kill()
            return True
    return False


def watch(folder: Path, command: psutil.Popen, client: Client | None, kill_at: int) -> list[object]:
    """Time, and the peak memory of the command and of any worker."""
    began, own, workers, killed = time.perf_counter(), 0, 0, False
    while command.poll() is None:
        own = max(own, peak_of(command))
        if client:
            family = psutil.Process().children(recursive=True)
            workers = max(workers, *(peak_of(one) for one in family if one.pid != command.pid))
            if not killed and len(list(folder.glob(".parts.*/results-*"))) >= kill_at:
                killed = kill_history(client)
        time.sleep(0.25)
    log = (folder / "log").read_text()
    if command.returncode or (client and not killed) or "memory budget" in log:
        sys.exit(f"The run failed, went over its memory, or ended before the kill:\n{log[-3000:]}")
    sizes = [f"{size / 1e6:,.0f} MB" if size else "" for size in (own, workers)]
    return [duration(time.perf_counter() - began), *sizes]


def differing(folder: Path) -> tuple[int, int]:
    """Rows whose results differ in any bit, and all rows."""
    alone, rows, wrong = pl.scan_parquet(folder / "alone.parquet").select(_RESULTS), 0, 0
    for part in sorted((folder / "parts").iterdir()):
        ours = pl.read_parquet(part, columns=_RESULTS)
        theirs = alone.slice(rows, len(ours)).collect()
        wrong += ours.to_struct().ne_missing(theirs.to_struct()).sum()
        rows += len(ours)
    return wrong + abs(alone.select(pl.len()).collect().item() - rows), rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1.5GB", help="each worker's limit")
    parser.add_argument("--kill-at", type=int, default=3, help="slices scored before the kill")
    options = parser.parse_args()
    os.environ.setdefault("ASKANCE_SECRET", "for this benchmark only")
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        prepare(folder, options.rows)
        score = "askance", "score", "model", "--labels", "labels.parquet", "--policy", "policy.toml"

        def runs() -> Iterator[list[object]]:
            with ExitStack() as servers:
                client = start_cluster(servers, folder, options.workers, options.memory)
                line = "data", "--out", "parts", "--cluster", client.scheduler.address
                command = start(servers, folder, *score, *line)
                shape = f"{options.workers} workers of {options.memory}, history's killed"
                yield [shape, *watch(folder, command, client, options.kill_at)]
            files = sorted((folder / "data").iterdir())
            command = start(stack, folder, *score, *files, "--out", "alone.parquet")
            yield ["One machine", *watch(folder, command, None, 0)]

        print_table("score --cluster", ["Run", "Time", "Command's peak", "Workers' peak"], runs())
        wrong, rows = differing(folder)
        flagged = pl.scan_parquet(folder / "parts").select(pl.mean("flagged")).collect().item()
    print(f"\n{wrong:,} of {rows:,} rows differ from one machine's; {flagged:.1%} are flagged.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
