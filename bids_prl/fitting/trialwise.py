"""A learner's trial-wise values, as it follows people's real choices."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import Choices
from bids_prl.codegen.stepper import stepper
from bids_prl.learners import Learner, write_out

PROBABILITIES = {"choice_probability": "chosen", "stay_probability": "same_stimulus"}  # of the option so marked


@dataclass(frozen=True)
class Regressors:
    """All that a fit needs to keep in order to give its trial-wise values."""

    learner: Learner
    choices: Choices
    draws: np.ndarray  # (draw, unit, parameter); NaN for a unit without an estimate
    shared: np.ndarray | None = None  # (parameter,) one set for the whole cohort

    def table(self) -> pd.DataFrame:
        """Each unit's own values and, prefixed `cohort_`, those under the shared parameters."""
        own = trialwise_values(self.learner, self.choices, self.draws)
        estimated = np.isfinite(self.draws[0]).all(axis=1)[self.choices.unit].repeat(self.choices.lengths)
        own.loc[self.choices.rows[~estimated]] = np.nan
        if self.shared is None:
            return own
        shared = trialwise_values(self.learner, self.choices, np.broadcast_to(self.shared, self.draws[:1].shape))
        return own.join(shared.add_prefix("cohort_"))


def value_names(learner: Learner, options: int) -> list[str]:
    return [*dict(write_out(learner, options).values), *PROBABILITIES]


def learning_parameters(learner: Learner, options: int) -> list[str]:
    """Those that shape a learner's own values, and not only how it chooses."""
    equations = write_out(learner, options)
    expressions = [*equations.initial, *equations.update, *dict(equations.values).values()]
    pairs = zip(learner.parameter_names, equations.parameters, strict=True)
    return [name for name, symbol in pairs if any(expression.has(symbol) for expression in expressions)]


def trialwise_values(learner: Learner, choices: Choices, draws: np.ndarray) -> pd.DataFrame:
    """Means over natural-scale draws of shape (draw, unit, parameter), indexed by position in the trial table.

    Besides the learner's own values there are the probabilities of the choice made and of repeating the last one.
    """
    player = stepper(write_out(learner, choices.options))
    parameters = list(np.moveaxis(draws[:, choices.unit], 2, 0))
    shape = parameters[0].shape
    state = [np.broadcast_to(value, shape) for value in player.initial(parameters)]
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.empty(len(choices.rows)))
    playing = np.arange(len(choices.lengths))
    starts = choices.starts
    for t in range(choices.lengths.max()):
        if not (goes_on := choices.lengths[playing] > t).all():
            playing = playing[goes_on]
            parameters, state = ([array[:, goes_on] for array in arrays] for arrays in (parameters, state))
        trials, shape = starts[playing] + t, parameters[0].shape
        inputs = {name: values[trials].astype(float) for name, values in choices.inputs.items()}
        probabilities = player.probabilities(parameters, state, inputs)
        values = player.values(parameters, state, inputs)
        for name, marker in PROBABILITIES.items():
            values[name] = np.sum([p * inputs[f"{marker}_{k}"] for k, p in enumerate(probabilities)], axis=0)
        for name, value in values.items():
            columns[name][trials] = np.broadcast_to(value, shape).mean(axis=0)
        state = [np.broadcast_to(value, shape) for value in player.update(parameters, state, inputs)]
    columns["stay_probability"][starts] = np.nan
    return pd.DataFrame(columns, index=choices.rows).sort_index()
