"""What a sampling engine is asked for, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bids_prl.fitting.hierarchy.approximation import Approximation
from bids_prl.fitting.hierarchy.model import Hierarchy


@dataclass(frozen=True)
class Sampling:
    """One stretch of NUTS."""

    chains: int = 4
    draws: int = 350
    target_accept: float = 0.75
    max_depth: int = 10
    seed: int = 0
    attempt: int = 0
    label: str | None = None  # of the progress bars

    @property
    def warmup(self) -> int:
        """Chains start within the approximation, and in its coordinates. A need for long ones shows that it is poor."""
        return max(50, self.draws // 6)

    def seed_of(self, chain: int) -> int:
        return int(np.random.SeedSequence([self.seed, chain, self.attempt]).generate_state(1)[0] >> 1)


@dataclass(frozen=True)
class Chain:
    population: np.ndarray  # (draw, row, parameter)
    effects: np.ndarray  # (draw, unit, parameter)
    diverging: np.ndarray  # (draw,)


Sampler = Callable[[Hierarchy, Approximation, Sampling, int], Chain]  # the last is the chain's number
