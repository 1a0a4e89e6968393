"""The designs of a study that declares none.

Value plus prediction error equals the outcome, so no design can hold all three. One gives the conventional
prediction-error map. The other splits that error into outcome and value, which a region must both follow to code it.
"""

from bids_prl.behavior.task import TaskFacts
from bids_prl.config.designs import Design, Regressor


def default_conjunctions(feedback_apart: bool) -> dict[str, dict[str, int]]:
    return {"strictPredictionError": {"outcome": 1, "feedbackValue" if feedback_apart else "chosenValue": -1}}


def default_designs(task: TaskFacts) -> dict[str, Design]:
    answered = {"trial_type": ("win", "loss")}
    shared = {
        "choice": Regressor(where=answered),
        "feedback": Regressor("feedback_onset", where=answered),
        # Centred within the run, it would leave slower people's longer time on task in their `choice`.
        "response_time": Regressor(where=answered, modulator="response_time", centre=task.response_time or True),
        "missed": Regressor(where={"trial_type": ("missed",)}),
        "chosen_value": Regressor(modulator="chosen_value"),
    }
    if task.forced_contexts:
        shared["forced"] = Regressor(where={"trial_type": ("forced",)})
        shared["forced_feedback"] = Regressor("feedback_onset", where={"trial_type": ("forced",)})
    error = {"prediction_error": Regressor("feedback_onset", modulator="prediction_error")}
    parts = {"outcome": Regressor("feedback_onset", modulator="outcome")}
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
