"""Everyone's best parameters, from several starts, in one batch over the kernel's lanes."""

from collections.abc import Callable

import numpy as np

from bids_prl.fitting.bfgs import Descents, advance

# For some units, which may repeat: a function from their points to their objectives and gradients.
Objective = Callable[[np.ndarray], Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]


def best_points(
    objective: Objective, units: np.ndarray, starts: np.ndarray, bounds: np.ndarray, tolerance: float
) -> np.ndarray:
    """Each unit's lowest minimum, with shape (unit, coordinate). It does not depend on the other units."""
    descents = Descents.from_starts(np.tile(starts, (len(units), 1)), bounds, tolerance)
    rows = np.arange(len(descents.trial))
    while len(rows):
        # Finished rows keep their lanes until it pays to pack the others anew.
        evaluate, going = objective(units[rows // len(starts)]), np.ones(len(rows), bool)
        while going.sum() > len(rows) // 3:
            values, gradients = evaluate(descents.trial[rows])
            going[going] = ~advance(descents, rows[going], values[going], np.ascontiguousarray(gradients[going]))
        rows = rows[going]
    lowest = descents.value.reshape(len(units), -1).argmin(axis=1)
    return descents.best.reshape(len(units), len(starts), -1)[np.arange(len(units)), lowest]
