"""The designs of a study that declares none.

Value plus prediction error equals the outcome, so no design can hold all three. One gives the conventional
prediction-error map. The other splits that error into outcome and value, which a region must both follow to code it.
"""

import pandas as pd

from bids_prl.behavior.rewards import REWARD
from bids_prl.behavior.task import TaskFacts
from bids_prl.config.designs import Design, Regressor

PRIMARY_CONTRASTS = ("predictionError", "chosenValue")
STRICT_TEST = "strictPredictionError"
STRICT_SIGNS = {"outcome": 1, "feedbackValue": -1}

# A response to value at the cue that comes 1 s early looks like its opposite at feedback. With the lag's mean plus its
# standard deviation at this many seconds, about a tenth of it does. With a fixed lag of 2 s, nearly a third does.
_STRICT_SECONDS = 4.0


def why_no_strict_test(trials: pd.DataFrame, feedback_apart: bool) -> str | None:
    """None where value at feedback can be told from value at the cue, even if the response is mistimed."""
    lags = trials.get("feedback_onset", trials["onset"]) - trials["onset"]
    mean, sd = lags.mean(), (lags - lags.groupby(trials["run"]).transform("mean")).std()
    if not round(mean + sd, 1) >= _STRICT_SECONDS:
        return (
            f"Feedback follows the cue by {mean:.1f} s, with a standard deviation of {sd:.1f} s, so value at feedback "
            f"cannot be told from value at the cue. The two numbers must add up to {_STRICT_SECONDS:g} s."
        )
    return None if feedback_apart else "It needs value at feedback, which `feedback_apart` turns off."


def default_designs(task: TaskFacts) -> dict[str, Design]:
    taught = {"trial_type": ("win", "loss")}
    answered = {"trial_type": ("win", "loss", "no_feedback")} if "no_feedback" in task.trial_types else taught
    shared = {
        "choice": Regressor(where=answered),
        "feedback": Regressor("feedback_onset", where=taught),
        # Centred within the run, it would leave slower people's longer time on task in their `choice`.
        "response_time": Regressor(where=answered, modulator="response_time", centre=task.response_time or True),
        "missed": Regressor(where={"trial_type": ("missed",)}),
        "chosen_value": Regressor(modulator="chosen_value"),
    }
    if task.forced_contexts or "forced" in task.trial_types:
        shared["forced"] = Regressor(where={"trial_type": ("forced",)})
        shared["forced_feedback"] = Regressor("feedback_onset", where={"trial_type": ("forced",)})
    error = {"prediction_error": Regressor("feedback_onset", modulator="prediction_error")}
    parts = {"outcome": Regressor("feedback_onset", modulator=REWARD if task.reward_range else "outcome")}
    part_contrasts = {"outcome": {"outcome": 1.0}, "chosenValue": {"chosen_value": 1.0}}
    if task.feedback_apart:
        parts["feedback_value"] = Regressor("feedback_onset", modulator="chosen_value")
        part_contrasts["feedbackValue"] = {"feedback_value": 1.0}
    return {
        "predictionError": Design(
            shared | error,
            {"choice": {"choice": 1.0}, "feedback": {"feedback": 1.0}, "predictionError": {"prediction_error": 1.0}},
        ),
        "outcome": Design(shared | parts, part_contrasts),
    }
