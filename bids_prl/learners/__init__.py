"""Learning models: a rule, terms and an observation, as equations and nothing else."""

from bids_prl.learners.catalogue import LEARNERS
from bids_prl.learners.equations import Equations, write_out
from bids_prl.learners.learner import Learner
from bids_prl.learners.parameter import Parameter
from bids_prl.learners.trial import Trial

__all__ = ["LEARNERS", "Equations", "Learner", "Parameter", "Trial", "write_out"]
