"""Who does a job's fits, runs and tests: this machine's threads, or a Dask cluster."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from bids_prl.runtime.progress import progress_bar
from bids_prl.runtime.resources import available_memory
from bids_prl.runtime.threads import Item, Result, parallel_map

log = logging.getLogger(__name__)

_LIBRARIES = 500_000_000  # bytes, before any work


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

    def _map_here(
        self, task: Callable[[Item, int], Result], items: Sequence[Item], memory: float
    ) -> Generator[Result, None, None]:
        wanted, available = min(self.threads, len(items)), available_memory()
        width = max(1, min(wanted, int((available - _LIBRARIES) / memory)))
        if width < wanted:
            log.info("The job's %.1f GB of memory allow %d at a time, not %d.", available / 1e9, width, wanted)

        def side_by_side(part: Sequence[Item]) -> Iterator[Result]:
            count = min(width, len(part))
            return parallel_map(lambda item: task(item, self.threads // count), part, count)

        # Tasks that do not fill a last round share out the threads that would be idle.
        full_rounds = len(items) - len(items) % width
        for part in filter(None, [items[:full_rounds], items[full_rounds:]]):
            yield from side_by_side(part)
