"""How learners are fitted."""

from dataclasses import dataclass, field
from typing import Literal

from bids_prl.behavior.choices import Reset
from bids_prl.behavior.cohort import Variances
from bids_prl.fitting.engines.sampler import Sampling
from bids_prl.fitting.hierarchy.model import Scale


@dataclass(frozen=True)
class FitSettings:
    """The fields are explained beside the options of the same names in `study.FitOptions`."""

    pooling: Literal["hierarchical", "none"] = "hierarchical"
    reset: Reset = "run"
    scale: Scale = "link"
    variances: Variances = "separate"
    evidence: Literal["nested", "bridge"] = "nested"
    objective: Literal["map", "ml", "lesage"] = "map"
    erratic: Literal["flag", "exclude"] = "flag"
    engine: Literal["nutpie", "stan"] = "nutpie"
    max_draws: int = 25_000
    until_ample: bool = True  # sampling goes on beyond convergence, where the study has not fixed its draws
    sampling: Sampling = field(default_factory=Sampling)
    progress: bool = True

    def label(self, text: str) -> str | None:
        return text if self.progress else None
