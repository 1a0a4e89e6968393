"""The demo's people, and the trials that they play."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from bids_prl.demo import truth
from bids_prl.fitting.simulation import play
from bids_prl.learners import LEARNERS

_LINKS = {"beta": (logit, expit), "gamma": (np.log, np.exp), "normal": (np.positive, np.positive)}


def draw_people(rng: np.random.Generator) -> pd.DataFrame:
    """Each group gets the same quantiles in another order, so that groups differ only as planted."""
    group = np.repeat(truth.GROUPS, truth.GROUP_SIZE)
    people = pd.DataFrame({"participant_id": [f"sub-{i + 1:02}" for i in range(len(group))], "group": group})
    quantiles = ndtri((np.arange(truth.GROUP_SIZE) + 0.5) / truth.GROUP_SIZE)
    for parameter in LEARNERS[truth.MODEL].parameters:
        (median, sd), (link, inverse) = truth.PARAMETERS[parameter.name], _LINKS[parameter.family]
        scores = np.concatenate([rng.permutation(quantiles) for _ in truth.GROUPS])
        people[parameter.name] = inverse(link(median) + sd * scores)
    people.loc[group == "GD", "kappa_stim"] += truth.GD_STICKINESS - truth.PARAMETERS["kappa_stim"][0]
    return people


def draw_trials(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Feedback is jittered apart from the choice, and trials from each other."""
    learner = LEARNERS[truth.MODEL]
    trials = play(learner, people[learner.parameter_names].to_numpy(), truth.SCHEDULE, rng, miss_rate=0.02)
    response_time = np.where(trials["choice"].notna(), rng.uniform(0.5, 1.3, len(trials)), np.nan)
    to_feedback = rng.uniform(1.5, 5.0, len(trials))
    length = pd.Series(to_feedback + rng.uniform(1.5, 5.0, len(trials)))
    onset = 8 + length.groupby([trials["player"], trials["run"]]).cumsum() - length
    return trials.assign(
        participant_id=people["participant_id"].to_numpy()[trials["player"]],
        onset=onset.round(3),
        duration=1.5,
        response_time=response_time.round(3),
        feedback_onset=(onset + to_feedback).round(3),
    )
