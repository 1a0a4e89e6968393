"""The three families of parameters: their priors, and their links to the scale on which people vary."""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln, expit, gammaln, logit

from bids_prl.learners import Parameter

# By family: the link and its inverse.
LINKS = {"beta": (logit, expit), "gamma": (np.log, np.exp), "normal": (np.positive, np.positive)}


@cache
def prior_of(parameter: Parameter) -> Any:
    """A frozen SciPy distribution."""
    a, b = parameter.prior
    if parameter.family == "gamma":
        return stats.gamma(a, scale=1 / b)
    return stats.beta(a, b) if parameter.family == "beta" else stats.norm(a, b)


def log_prior(parameter: Parameter, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the natural scale, less `log_normaliser`, and its slope. `prior_of` is too slow for an optimiser."""
    a, b = parameter.prior
    if parameter.family == "beta":
        return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x), (a - 1) / x - (b - 1) / (1 - x)
    if parameter.family == "gamma":
        return (a - 1) * np.log(x) - b * x, (a - 1) / x - b
    return -(((x - a) / b) ** 2) / 2, (a - x) / b**2


def link_of_prior_mean(parameter: Parameter) -> float:
    a, b = parameter.prior
    if parameter.family == "beta":
        return float(logit(a / (a + b)))
    return math.log(a / b) if parameter.family == "gamma" else a


def log_normaliser(parameter: Parameter) -> float:
    a, b = parameter.prior
    if parameter.family == "beta":
        return -betaln(a, b)
    return a * math.log(b) - gammaln(a) if parameter.family == "gamma" else -math.log(b * math.sqrt(math.tau))
