"""Learning models: one file a family, holding its equations and nothing else."""

from bids_prl.learners.equations import Equations, write_out
from bids_prl.learners.learner import Learner, Parameter, Trial
from bids_prl.learners.rules import biased, delta, ewa, fictitious, hmm

LEARNERS = {learner.name: learner for family in (delta, ewa, biased, hmm, fictitious) for learner in family.LEARNERS}

__all__ = ["LEARNERS", "Equations", "Learner", "Parameter", "Trial", "write_out"]
