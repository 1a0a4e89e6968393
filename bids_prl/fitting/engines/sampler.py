"""What a sampling engine is asked for, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bids_prl.fitting.hierarchy.model import Hierarchy


@dataclass(frozen=True)
class Sampling:
    """One call of NUTS. The draws depend on `seed`, never on `threads`."""

    chains: int = 4
    warmup: int = 400
    draws: int = 2000
    target_accept: float = 0.9
    max_depth: int = 10
    seed: int = 0
    threads: int = 1
    label: str | None = None  # of the progress bar


@dataclass(frozen=True)
class Chains:
    points: np.ndarray  # (chain, draw, row, parameter)
    diverging: np.ndarray  # (chain, draw)


Sampler = Callable[[Hierarchy, np.ndarray, Sampling], Chains]
