"""Parameters that no amount of such trials could estimate."""

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.errors import listed
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.priors import LINKS, link_of_prior_mean
from bids_prl.learners import Learner

_NOTHING = 1e-9  # exact cancellations leave about 1e-15, and weakly informed parameters more than 1e-4
_ROWS_FOR_EACH = 8  # parameter


def why_unidentifiable(learner: Learner, choices: Choices) -> str | None:
    """At one set of parameters, the likelihood's slopes in different trials must point in every direction.

    That is the rank of the Fisher information. Each row here is the slope over a random half of one person's trials.
    """
    rng, names, units = np.random.default_rng(0), np.array(learner.parameter_names), len(choices.units)
    typical = [LINKS[p.family][1](link_of_prior_mean(p) - p.spread * rng.uniform(0.2, 0.6)) for p in learner.parameters]
    point = np.tile(typical, (units, 1))
    halves = (rng.random(len(choices.rows)) < 0.5 for _ in range(1 + _ROWS_FOR_EACH * len(names) // units))
    slopes = np.vstack([Likelihood(learner, choices, half).with_gradient(point)[1] for half in halves])
    sizes = np.linalg.norm(slopes, axis=0)
    cure = "under [fit.define], with `fixed = { NAME = VALUE }`, or leave a term out."
    if len(idle := names[sizes <= _NOTHING * sizes.max()]):
        return f"no response depends on {listed(idle)}. Hold that at a value {cure}"
    _, singular, directions = np.linalg.svd(slopes / sizes, full_matrices=False)
    if len(flat := directions[singular < _NOTHING]):
        *others, last = names[np.abs(flat).max(axis=0) > 1e-6]
        return f"{', '.join(others)} and {last} make up for each other exactly. Hold one at a value {cure}"
    return None
