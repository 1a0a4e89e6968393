"""The designs of a study that declares none.

Value plus prediction error equals the outcome, so no design can hold all three. One gives the conventional
prediction-error map. The other splits that error into outcome and value, which a region must both follow to code it.
"""

import pandas as pd

from bids_prl.glm.regressors import Design, Regressor

# Responses to two events this far apart correlate at about 0.8. Any nearer, and one value regressor stands for both.
_SEPARABLE_SECONDS = 2.0


def feedback_is_apart(trials: pd.DataFrame) -> bool:
    """Whether value at the cue and value at feedback can be told apart."""
    return "feedback_onset" in trials and bool(
        (trials["feedback_onset"] - trials["onset"]).mean() >= _SEPARABLE_SECONDS
    )


def default_conjunctions(feedback_apart: bool) -> dict[str, dict[str, int]]:
    return {"strictPredictionError": {"outcome": 1, "feedbackValue" if feedback_apart else "chosenValue": -1}}


def default_designs(feedback_apart: bool) -> dict[str, Design]:
    answered = {"trial_type": ("win", "loss")}
    shared = {
        "choice": Regressor(where=answered),
        "feedback": Regressor("feedback_onset", where=answered),
        "response_time": Regressor(where=answered, modulator="response_time"),
        "missed": Regressor(where={"trial_type": ("missed",)}),
        "chosen_value": Regressor(modulator="chosen_value"),
    }
    error = {"prediction_error": Regressor("feedback_onset", modulator="prediction_error")}
    parts = {"outcome": Regressor("feedback_onset", modulator="outcome")}
    part_contrasts = {"outcome": {"outcome": 1.0}, "chosenValue": {"chosen_value": 1.0}}
    if feedback_apart:
        parts["feedback_value"] = Regressor("feedback_onset", modulator="chosen_value")
        part_contrasts["feedbackValue"] = {"feedback_value": 1.0}
    return {
        "predictionError": Design(
            shared | error,
            {"choice": {"choice": 1.0}, "feedback": {"feedback": 1.0}, "predictionError": {"prediction_error": 1.0}},
        ),
        "outcome": Design(shared | parts, part_contrasts),
    }
