"""Who does a job's fits, runs and tests: this machine's threads, or a Dask cluster."""

import logging
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bids_prl.runtime.caches import cache_folder
from bids_prl.runtime.crew import Crew
from bids_prl.runtime.progress import progress_bar
from bids_prl.runtime.resources import available_memory
from bids_prl.runtime.threads import Item, Result, Spread, here, parallel_map, stop_if_abandoned, thread_pool

log = logging.getLogger(__name__)

_LIBRARIES = 500_000_000  # bytes, before any work
_COMPILERS, _IDLE = 8, 15  # at most so many processes, which end after so many seconds without work
_ON_A_CLUSTER = 16  # tasks whose pieces are handed out together


@dataclass(frozen=True)
class Workers:
    threads: int = 1
    scheduler: str | None = None

    def map(
        self, task: Callable[[Item, int], Result], items: Sequence[Item], label: str | None, memory: float = 1
    ) -> Generator[Result, None, None]:
        """Results in order. A task gets an item and the threads that it may use, and needs `memory` bytes at most."""
        if not items:
            return
        if self.scheduler:
            from bids_prl.runtime.dask_cluster import map_on_cluster

            results = map_on_cluster(self.scheduler, task, items)
        else:
            results = self._map_here(task, items, memory)
        with closing(results), progress_bar(label, len(items)) as bar:
            for result in results:
                bar.update()
                yield result

    def coordinate(
        self,
        task: Callable[[Item, Spread], Result],
        items: Sequence[Item],
        memory: float = 1,
        label: str | None = None,
        loading: Callable[[], object] | None = None,
    ) -> Iterator[Result]:
        """Results in order, of tasks that stay here and hand out their heavy work in pieces, such as single chains.

        A task works through its own pieces, and threads that have no task take some over. So none stands idle while the
        slowest task ends, and until then tasks drift apart, and seldom want the GIL at the same time.
        `loading` runs beside them, for imports that all would otherwise wait for.
        """
        if not items:
            return
        with thread_pool(self.threads) as helpers:
            crew = Crew(self.threads, helpers)
            if loading and self.threads > 1:
                helpers.submit(loading)

            def spread(function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
                if not self.scheduler or function is here:
                    return crew.share(function, pieces)
                with crew.waiting():
                    return list(self.map(partial(_without_threads, function), pieces, None))

            at_once = self._fitting_in(min(_ON_A_CLUSTER if self.scheduler else self.threads, len(items)), memory)
            yield from parallel_map(lambda item: crew.in_turn(task, item, spread), items, at_once, label)

    def compile(self, task: Callable[[Item], None], items: Sequence[Item]) -> None:
        """Fill the cache from several processes, as SymPy and numba hold the GIL. With no room for two, do nothing."""
        if min(self.threads, len(items)) < 2 or (width := self._fitting_in(self.threads, _LIBRARIES)) < 2:
            return
        from joblib import Parallel, delayed

        processes = Parallel(
            min(width, _COMPILERS), "loky", "generator_unordered", batch_size=1, idle_worker_timeout=_IDLE
        )
        with progress_bar("Compiling models", len(items)) as bar:
            for _ in processes(delayed(_with_cache)(cache_folder(), task, item) for item in items):
                stop_if_abandoned()
                bar.update()

    def _fitting_in(self, wanted: int, memory: float) -> int:
        available = available_memory()
        width = max(1, min(wanted, int((available - _LIBRARIES) / memory)))
        if width < wanted:
            log.info("The job's %.1f GB of memory allow %d at a time, not %d.", available / 1e9, width, wanted)
        return width

    def _map_here(
        self, task: Callable[[Item, int], Result], items: Sequence[Item], memory: float
    ) -> Generator[Result, None, None]:
        width = self._fitting_in(min(self.threads, len(items)), memory)

        def side_by_side(part: Sequence[Item]) -> Iterator[Result]:
            count = min(width, len(part))
            return parallel_map(lambda item: task(item, self.threads // count), part, count)

        # Tasks that do not fill a last round share out the threads that would be idle.
        full_rounds = len(items) - len(items) % width
        for part in filter(None, [items[:full_rounds], items[full_rounds:]]):
            yield from side_by_side(part)


def _without_threads(function: Callable[[Item], Result], item: Item, _: int) -> Result:
    return function(item)


def _with_cache(folder: Path, task: Callable[[Item], None], item: Item) -> None:
    os.environ["BIDS_PRL_CACHE"] = str(folder)  # a process may have been started for an earlier job
    task(item)
