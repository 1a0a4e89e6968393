"""Learning models: one file a family, holding its equations and nothing else."""

from bids_prl.learners import delta
from bids_prl.learners.learner import Equations, Learner, Parameter, Trial, write_out

LEARNERS = {learner.name: learner for learner in delta.LEARNERS}

__all__ = ["LEARNERS", "Equations", "Learner", "Parameter", "Trial", "write_out"]
