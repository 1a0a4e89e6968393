"""Progress on standard error: bars at a terminal, and a line now and then in a log file."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tqdm import tqdm

_LINE = "{l_bar} {elapsed}<{remaining}\n"
_quiet = threading.Event()


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    """With `quiet`, no thread shows a bar meanwhile."""
    if quiet:
        _quiet.set()
    try:
        yield
    finally:
        if quiet:
            _quiet.clear()


def progress_bar(label: str | None, total: int) -> tqdm:
    """There is none without a label."""
    hidden = label is None or _quiet.is_set() or logging.getLogger("bids_prl").level > logging.INFO
    if sys.stderr.isatty():
        return tqdm(
            desc=label, total=total, disable=hidden, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
        )
    return _Lines(desc=label, total=total, disable=hidden, delay=3, mininterval=5, miniters=1, leave=False)


class AboveBars(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        with tqdm.external_write_mode(sys.stderr) if sys.stderr.isatty() else nullcontext():
            super().emit(record)


class _Lines(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # otherwise the bar is being wiped
            sys.stderr.write(self.format_meter(**self.format_dict | {"bar_format": _LINE}))
        return False
