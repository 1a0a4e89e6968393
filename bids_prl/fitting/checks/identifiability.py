"""Parameters that no amount of such trials could estimate."""

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.errors import UsageError, listed
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.priors import prior_of
from bids_prl.learners import Learner

_NOTHING = 1e-9  # exact cancellations leave about 1e-15, and weakly informed parameters more than 1e-4
_ROWS_FOR_EACH = 4  # parameter


def require_identifiable(learner: Learner, choices: Choices) -> None:
    """At one set of parameters, the likelihood's slopes in different trials must point in every direction.

    That is the rank of the Fisher information. Each row here is the slope over a random half of one person's trials.
    """
    rng, names, units = np.random.default_rng(0), np.array(learner.parameter_names), len(choices.units)
    priors = [prior_of(parameter) for parameter in learner.parameters]
    point = np.tile([prior.ppf(rng.uniform(0.2, 0.45)) for prior in priors], (units, 1))
    halves = (rng.random(len(choices.rows)) < 0.5 for _ in range(_ROWS_FOR_EACH * len(names)))
    slopes = np.vstack([Likelihood(learner, choices, half).with_gradient(point)[1] for half in halves])
    slopes *= [prior.std() for prior in priors]
    sizes = np.linalg.norm(slopes, axis=0)
    refusal = f"The model {learner.name} cannot be identified: on these trials,"
    cure = "under [fit.define], with `fixed = { NAME = VALUE }`, or leave a term out."
    if len(idle := names[sizes <= _NOTHING * sizes.max()]):
        raise UsageError(f"{refusal} no response depends on {listed(idle)}. Hold that at a value {cure}")
    _, singular, directions = np.linalg.svd(slopes / sizes, full_matrices=False)
    if len(flat := directions[singular < _NOTHING]):
        *others, last = names[np.abs(flat).max(axis=0) > 1e-6]
        raise UsageError(
            f"{refusal} {', '.join(others)} and {last} make up for each other exactly. Hold one at a value {cure}"
        )
