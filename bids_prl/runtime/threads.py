"""Work spread over threads, which suits us because the heavy loops release the GIL."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from bids_prl.runtime.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Applies a function to items, in order, wherever there is room. Both must pickle.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_AHEAD = 4  # items for each thread
_SWITCH = 1e-4  # seconds. By default, a thread that is back from a kernel can wait 5 ms for the GIL
_own = threading.local()
_intervals: list[float] = []  # one for each open pool, so that whichever ends last restores the first
_switching = threading.Lock()


class computed_once(cached_property[Result]):
    """For threads. Python's own makes all objects wait for each other, and from 3.12 lets two compute the same."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        held, lock = vars(instance), f"computing {self.attrname}"
        with held.setdefault(lock, threading.Lock()):
            if self.attrname not in held:
                held[self.attrname] = self.func(instance)
        held.pop(lock, None)  # it would not pickle
        return held[self.attrname]


def single_threaded_blas() -> threadpool_limits:
    """Our pieces of work are too small for BLAS to split, and its rounding would depend on the number of cores."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)

    return threadpool_limits(1)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, label: str | None = None
) -> Generator[Result, None, None]:
    """Results in the order of the items. Only a few of either are held at a time."""
    with progress_bar(label, len(items) if isinstance(items, Sized) else 0) as bar:
        for result in map(function, items) if threads == 1 else _pooled(function, iter(items), threads):
            stop_if_abandoned()
            bar.update()
            yield result


def over_threads(threads: int) -> Spread:
    return lambda function, items: parallel_map(function, items, threads)


def here(task: Callable[[], Result]) -> Result:
    """For a `Spread` whose items are tasks that share our memory. They never go to a cluster."""
    return task()


def read_ahead(items: Iterator[Item], count: int) -> Iterator[Item]:
    """The first `count` items, which another thread makes while the earlier ones are being used."""
    return _pooled(lambda _: next(items), iter(range(count)), 1)


def stop_if_abandoned() -> None:
    """Only the main thread hears Ctrl-C, so a long task asks now and then whether it is still wanted."""
    if any(event.is_set() for event in getattr(_own, "abandoned", ())):
        raise KeyboardInterrupt


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Whatever still runs in it at the end has been abandoned."""
    abandoned = threading.Event()
    events = [*getattr(_own, "abandoned", ()), abandoned]  # a pool within a pool ends with either
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_own, "abandoned", events))
    with _switching:
        _intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH)
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
        with _switching:
            sys.setswitchinterval(_intervals.pop())


def _pooled(function: Callable[[Item], Result], items: Iterator[Item], threads: int) -> Iterator[Result]:
    with thread_pool(threads) as pool:
        waiting = deque(pool.submit(function, item) for item in islice(items, _AHEAD * threads))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(pool.submit(function, item) for item in islice(items, 1))
            yield result
