"""Rows that are out of order in time: a file that was sorted by something else, or a clock that started again."""

import re

import numpy as np
import pandas as pd

from bids_prl.dataset.tables import Table

_SHORTEST_STRETCH = 5  # trials on average; a file with shorter ones was shuffled
_CROWDED = 0.3  # of the median gap between trials
_BLOCK = re.compile("block|run|sess|phase|part", re.IGNORECASE)


def clock_restarts(table: Table, onsets: pd.Series) -> bool:
    """Whether sorting by onset would interleave trials that were made one after the other.

    `onsets` are those of the trials' main rows, by line.
    """
    onsets = onsets.dropna()
    times = onsets.to_numpy()
    falls = np.flatnonzero(np.diff(times) < 0) + 1
    if not len(falls) or len(times) < _SHORTEST_STRETCH * (len(falls) + 1):
        return False
    stretch = np.searchsorted(falls, np.argsort(times, kind="stable"), side="right")
    if np.count_nonzero(np.diff(stretch)) == len(falls):  # whole blocks, written out of turn
        return False
    gaps = np.diff(np.sort(times))
    crowded = (gaps <= _CROWDED * np.median(gaps)).mean() > 0.05
    return bool(crowded) or not _sorted_by_columns(table, onsets.index, falls)


def _sorted_by_columns(table: Table, lines: pd.Index, falls: np.ndarray) -> bool:
    """Whether time falls only where a column changes that hardly changes anywhere else."""
    cells = pd.DataFrame([row[: len(table.header)] for row in table.rows], table.lines).loc[lines].to_numpy()
    changes = (cells[1:] != cells[:-1])[:, [not _BLOCK.search(name) for name in table.header]]
    slow = changes.sum(axis=0) <= 2 * len(falls) + 1
    return bool(changes[falls - 1][:, slow].any(axis=1).all())
