"""Reaching a Dask cluster, or starting one on this machine."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster
from distributed.client import ClosedClientError

from askance.addresses import is_url, without_credentials
from askance.cluster.job import release
from askance.errors import AskanceError

_WORKER_WAIT = 60
_NO_PAGES = {"distributed.scheduler.http.routes": (), "distributed.worker.http.routes": ()}


@contextmanager
def connected(where: str) -> Iterator[Client]:
    shown = without_credentials(where) if is_url(where) else where.rpartition("@")[2]
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # or it prints tracebacks
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(_local()) if where == "local" else where
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = f" ({error})" if "@" not in where else ""
            raise AskanceError(
                f"cannot reach a Dask scheduler at {shown}{cause}; --cluster takes local, or an "
                "address such as tcp://host:8786"
            ) from None
        try:
            client.wait_for_workers(1, _WORKER_WAIT)
        except TimeoutError:
            raise AskanceError(f"the Dask scheduler at {shown} has no workers") from None
        try:
            yield client
        except KilledWorker:
            raise AskanceError(
                "one task outlived several workers; their logs say why, and it is usually memory"
            ) from None
        except (CancelledError, ClosedClientError):
            raise AskanceError(f"lost the Dask scheduler at {shown}") from None
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(release, on_error="ignore")


@contextmanager
def _local() -> Iterator[LocalCluster]:
    """Whoever reaches a scheduler can run code as its workers, so even loopback needs a key."""
    with (
        dask.config.set(_NO_PAGES),
        LocalCluster(
            n_workers=CPU_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            silence_logs=logging.CRITICAL,
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
    ):
        yield cluster
