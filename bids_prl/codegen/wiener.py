"""The first passage of a diffusion that starts midway between two bounds, without branches.

Each function gives the density as exp(exponent) / divisor, and then its log's slopes in time, boundary and drift.
"""

import math

from numba import njit

from bids_prl.codegen.vector_math import exp

Passage = tuple[float, float, float, float, float]

_NO_TIME = 1e-9  # seconds


@njit(forceinline=True, error_model="numpy", fastmath={"contract"})
def first_passage(time: float, boundary: float, drift: float) -> Passage:
    """At the bound towards which a positive drift leads.

    From the middle, the series for short and for long times (Navarro and Fuss 2009) are both q - 3 q^9 + 5 q^25 - ...,
    with q = exp(-x). They meet where x = pi / 4, so three terms of the one with the larger x give 15 digits.
    """
    time = max(time, _NO_TIME)
    inverse = 1.0 / (time * boundary)
    per_time, per_boundary = boundary * inverse, time * inverse
    scaled = time * per_boundary * per_boundary
    short = scaled < 0.5 / math.pi
    x = boundary * boundary * per_time / 8 if short else math.pi**2 / 2 * scaled
    q8 = exp(-8.0 * min(x, 10.0))
    q24 = q8 * q8 * q8
    per_series = 1.0 / (1.0 - 3.0 * q8 + 5.0 * q24)
    by_log_x = x * ((24.0 * q8 - 120.0 * q24) * per_series - 1.0)
    by_log_scaled = -by_log_x - 1.5 if short else by_log_x
    front = 2.0 * scaled * math.sqrt(math.tau * scaled) if short else 1 / math.pi
    return (
        drift * (boundary - drift * time) / 2 - x,
        boundary * boundary * front * per_series,
        by_log_scaled * per_time - drift * drift / 2,
        drift / 2 - 2.0 * (by_log_scaled + 1.0) * per_boundary,
        boundary / 2 - drift * time,
    )


@njit(forceinline=True, error_model="numpy", fastmath={"contract"})
def any_passage(boundary: float, drift: float) -> Passage:
    """The probability of that bound, at whatever time."""
    logit = boundary * drift
    lesser = exp(-abs(logit))
    other = (lesser if logit > 0.0 else 1.0) / (1.0 + lesser)
    return min(logit, 0.0), 1.0 + lesser, 0.0, other * drift, other * boundary


@njit(forceinline=True)
def either(condition: bool, first: Passage, second: Passage) -> Passage:
    """Both are computed beforehand, which leaves no branch."""
    return first if condition else second
