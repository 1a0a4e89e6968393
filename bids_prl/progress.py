"""Long work: spread over threads, with a progress bar."""

import logging
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def progress_bar(label: str | None, total: int) -> tqdm:
    """A bar on standard error, or none without a label. In a log file it appears late and seldom."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        disable=label is None or logging.getLogger("bids_prl").level > logging.INFO,
        leave=not terminal,
        delay=0 if terminal else 3,
        mininterval=0.1 if terminal else 5,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, label: str | None = None
) -> Generator[Result, None, None]:
    """Results in the order of the items. The heavy loops release the GIL, so threads suffice."""
    pool = ThreadPoolExecutor(threads)
    try:
        with progress_bar(label, len(items)) as bar:
            for result in pool.map(function, items):
                bar.update()
                yield result
    finally:
        pool.shutdown(cancel_futures=True)
