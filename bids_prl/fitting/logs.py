"""Averages of numbers that are held as logs."""

import numpy as np
from scipy.special import logsumexp


def log_mean(logs: np.ndarray, axis: int = 0) -> np.ndarray:
    return logsumexp(logs, axis=axis) - np.log(logs.shape[axis])
