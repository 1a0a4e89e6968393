"""Many small minimisations in step, by BFGS within bounds, so that one call of a kernel serves them all."""

from typing import NamedTuple

import numpy as np

from bids_prl.runtime.jit import compiled

_LONGEST_STEP = 1.5  # coordinates are scaled so that 1 is a large change
_MOST_EVALUATIONS = 600


class Descents(NamedTuple):
    """One row for each problem. No row depends on another."""

    trial: np.ndarray  # (problem, coordinate): where to evaluate next
    best: np.ndarray
    value: np.ndarray  # (problem,) at `best`
    gradient: np.ndarray
    inverse_hessian: np.ndarray
    evaluations: np.ndarray  # (problem,)
    bounds: np.ndarray  # (2, coordinate)
    tolerance: float  # on the decrease that is still expected

    @classmethod
    def from_starts(cls, starts: np.ndarray, bounds: np.ndarray, tolerance: float) -> "Descents":
        (count, size), starts = starts.shape, np.ascontiguousarray(starts.clip(*bounds))
        unknown, identity = np.full(count, np.inf), np.tile(np.eye(size), (count, 1, 1))
        return cls(starts, starts.copy(), unknown, 0 * starts, identity, np.zeros(count, int), bounds.copy(), tolerance)


@compiled
def advance(descents: Descents, rows: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Take in the objective at these rows' trial points, and set their next. Returns which have finished."""
    finished, size = np.empty(len(rows), np.bool_), descents.trial.shape[1]
    work = np.empty((3, size))
    for i, row in enumerate(rows):
        descents.evaluations[row] += 1
        finished[i] = _advance(descents, row, values[i], gradients[i], work)
        finished[i] |= descents.evaluations[row] >= _MOST_EVALUATIONS
    return finished


@compiled
def _advance(descents: Descents, row: int, value: float, gradient: np.ndarray, work: np.ndarray) -> bool:
    trial, best, slope = descents.trial[row], descents.best[row], descents.gradient[row]
    inverse, step, change = descents.inverse_hessian[row], work[0], work[1]
    first, expected, size = descents.value[row] == np.inf, 0.0, len(trial)
    for j in range(size):
        step[j], change[j] = trial[j] - best[j], gradient[j] - slope[j]
        expected -= slope[j] * step[j]
        value += 0.0 * gradient[j]  # a point without a gradient is as bad as one without a value
    if not (np.isfinite(value) and value <= descents.value[row] - 1e-4 * max(expected, 0.0)):
        for j in range(size):
            trial[j] = best[j] + 0.3 * step[j]
        return first or abs(expected) < descents.tolerance
    if not first:
        _update(inverse, step, change, work[2])
    descents.value[row] = value
    for j in range(size):
        best[j], slope[j] = trial[j], gradient[j]
        if best[j] == descents.bounds[0 if gradient[j] > 0 else 1, j]:  # it presses against a bound
            slope[j], own = 0.0, inverse[j, j]
            for k in range(size):
                inverse[j, k] = inverse[k, j] = own * (j == k)
    expected, longest = 0.0, _LONGEST_STEP
    for j in range(size):
        step[j] = 0.0
        for k in range(size):
            step[j] -= inverse[j, k] * slope[k]
        expected, longest = expected - slope[j] * step[j], max(longest, abs(step[j]))
    for j in range(size):
        trial[j] = min(max(best[j] + step[j] * _LONGEST_STEP / longest, descents.bounds[0, j]), descents.bounds[1, j])
    return expected < descents.tolerance


@compiled
def _update(inverse: np.ndarray, step: np.ndarray, change: np.ndarray, product: np.ndarray) -> None:
    size, curvature, stretch = len(step), 0.0, 0.0
    for j in range(size):
        product[j] = 0.0
        for k in range(size):
            product[j] += inverse[j, k] * change[k]
        curvature, stretch = curvature + step[j] * change[j], stretch + product[j] * change[j]
    for j in range(size):
        for k in range(size):
            if curvature > 1e-9 * stretch:
                crossed = step[j] * product[k] + product[j] * step[k]
                inverse[j, k] += ((1 + stretch / curvature) * step[j] * step[k] - crossed) / curvature
            else:  # the slope steepens, so go further
                inverse[j, k] *= 2
