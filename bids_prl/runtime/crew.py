"""So many threads at work and no more, where those without a task take over pieces of the others'."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from bids_prl.runtime.threads import Item, Result, stop_if_abandoned


class Crew:
    """A thread works only while it has a turn."""

    def __init__(self, turns: int, helpers: ThreadPoolExecutor) -> None:
        self._size, self._turns, self._helpers = turns, threading.Semaphore(turns), helpers

    def in_turn(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._turns:
            stop_if_abandoned()
            return function(*arguments)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Another thread has this one's turn meanwhile."""
        self._turns.release()
        try:
            yield
        finally:
            self._turns.acquire()

    def share(self, function: Callable[[Item], Result], pieces: Sequence[Item]) -> list[Result]:
        """Results in order, for a thread that has a turn."""
        futures: list[Future[Result]] = [Future() for _ in pieces]
        left = deque((future, partial(function, piece)) for future, piece in zip(futures, pieces, strict=True))
        for _ in range(min(self._size, len(pieces)) - 1):
            self._helpers.submit(self.in_turn, _work_through, left)
        _work_through(left)
        if all(future.done() for future in futures):
            return [future.result() for future in futures]
        with self.waiting():
            return [future.result() for future in futures]


def _work_through(left: deque[tuple[Future[Result], partial[Result]]]) -> None:
    """A failure ends the work. Pieces are taken in order, so its own future comes before any that stay unset."""
    with suppress(IndexError):
        while True:
            future, work = left.popleft()
            try:
                stop_if_abandoned()
                future.set_result(work())
            except BaseException as error:
                left.clear()
                future.set_exception(error)
