"""Correction across tests that were given the same flips (Westfall and Young 1993)."""

from collections.abc import Callable, Sequence

import numpy as np

from bids_prl.inference.permutation import FlipNull, permutation_p


def across_tests(nulls: Sequence[FlipNull]) -> Callable[[np.ndarray], np.ndarray]:
    """From a p within one of these tests to the chance that any of them has one as small.

    Clusters are compared by their p and not their size, so that a smooth map cannot drown a rough one.
    """
    smallest = np.min([null(null.largest) for null in nulls], axis=0)
    one_flip = 1 / (1 + len(smallest))  # a flip's p has counted it twice: as itself, and as the observed data
    return lambda p: permutation_p(-p - 1.5 * one_flip, -smallest)
