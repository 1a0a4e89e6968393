"""fMRIPrep's confounds table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bids_prl.dataset.tables import read_table
from bids_prl.errors import DataError


@dataclass(frozen=True)
class Confounds:
    """Each has one row a stored volume."""

    regressors: pd.DataFrame
    motion: pd.DataFrame  # framewise_displacement and std_dvars, n/a where absent
    unsteady: int  # leading volumes that are not at steady state


def read_confounds(path: Path, columns: Sequence[str]) -> Confounds:
    table = read_table(path)
    index = pd.RangeIndex(len(table.rows))
    regressors = pd.DataFrame({c: table.numbers(c, "Check `confounds` under [first_level].") for c in columns}, index)
    regressors.iloc[:1] = regressors.iloc[:2].bfill().iloc[:1]  # a difference has no first value
    if len(gaps := np.argwhere(regressors.isna())):
        row, column = gaps[0]
        raise DataError(
            f"{path}, line {table.lines[row]}: {columns[column]} is n/a. Choose other `confounds`, or exclude the run."
        )
    marks = [table.numbers(name) for name in table.header if name.startswith("non_steady_state_outlier")]
    motion = {
        name: table.numbers(name) if name in table.header else np.nan
        for name in ("framewise_displacement", "std_dvars")
    }
    unsteady = int(np.cumprod(np.sum(marks, axis=0) > 0).sum())
    return Confounds(regressors, pd.DataFrame(motion, index), unsteady)
