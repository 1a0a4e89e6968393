"""What kernels need in order to run as vector instructions. A call into libm would stop that."""

import math

import numpy as np
from numba import njit

_LOG_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12))
# Adding this rounds a float to an integer, and leaves that integer, plus the exponent bias, in its lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023


@njit(forceinline=True, fastmath={"contract"})
def exp(x: float) -> float:
    """exp(x) to 14 digits for |x| <= 300, and constant beyond, which keeps products clear of slow subnormals."""
    x = min(max(x, -300.0), 300.0)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2
    c, r2 = _TAYLOR, r * r
    r4 = r2 * r2  # Estrin's scheme: the short chains run in parallel
    low = c[0] + c[1] * r + (c[2] + c[3] * r) * r2
    middle = c[4] + c[5] * r + (c[6] + c[7] * r) * r2
    high = c[8] + c[9] * r + (c[10] + c[11] * r) * r2
    power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return (low + (middle + high * r4) * r4) * power_of_two


@njit(forceinline=True, fastmath={"contract"})
def split_off_log(x: float) -> tuple[float, float]:
    """A positive x as a number from 1 to 2, and the log of its other factor. That is NaN where x is not finite."""
    bits = np.float64(x).view(np.int64)
    power = np.int64((bits >> 52) | 0x4330000000000000).view(np.float64) - (2.0**52 + 1023)
    return np.int64((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000).view(np.float64), power * _LOG_2 + 0.0 * x


@njit(inline="always")
def aligned_empty(size: int) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    padded = np.empty(size + 8)
    return padded[8 - np.int64(padded.ctypes.data) % 64 // 8 :]
