"""Progress bars."""

import logging
import sys

from tqdm import tqdm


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
        position=None if terminal else 0,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )
