"""Running a table's stages side by side, on threads: kernels and Polars release the GIL.

Items keep their order, and an error comes out where its item would have.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS, _WAITING_PER_THREAD = 8, 4


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Each item is made while the one before is used. None may be None."""
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item


def on_all_cores(work: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            while waiting and (waiting[0].done() or len(waiting) > _WAITING_PER_THREAD * threads):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def twice(items: Iterator[Item]) -> tuple[Iterator[Item], Iterator[Item]]:
    """For two threads. `itertools.tee` serves one, and holds on to dozens that both have passed."""
    making = Lock()
    queues = deque[Future[Item | None]](), deque[Future[Item | None]]()

    def make() -> None:
        made = Future[Item | None]()
        try:
            made.set_result(next(items, None))
        except BaseException as error:  # for both, or one would take it for the end
            made.set_exception(error)
        for queue in queues:
            queue.append(made)

    def take(own: deque[Future[Item | None]]) -> Item | None:
        if not own:
            with making:
                if not own:
                    make()
        return own.popleft().result()

    def reader(own: deque[Future[Item | None]]) -> Iterator[Item]:
        while (item := take(own)) is not None:
            yield item

    return reader(queues[0]), reader(queues[1])
