"""What the demo plants."""

from collections.abc import Mapping
from dataclasses import dataclass

from bids_prl.behavior.schedule import Schedule

GROUPS = ("HC", "GD", "CUD")
GROUP_SIZE = 12
TASK = "prl"
SPACE = "MNI152NLin2009cAsym"
SCHEDULE = Schedule(trials=64, runs=2, win_best=0.8, win_other=0.2, after_correct=(6, 10))

MODEL = "dualStimSide"
# Each parameter's median, and its standard deviation on the link scale. The groups are alike but for GD_STICKINESS.
PARAMETERS = {
    "alpha_rew": (0.7, 0.3),
    "alpha_pun": (0.3, 0.3),
    "beta": (4.5, 0.15),
    "kappa_stim": (0.7, 0.15),
    "kappa_side": (0.5, 0.15),
}
GD_STICKINESS = -0.3

RADIUS = 14.0


@dataclass(frozen=True, eq=False)
class Region:
    """A sphere that follows one signal, which is a regressor of the default designs."""

    name: str
    centre: tuple[float, float, float]
    signal: str
    amplitudes: Mapping[str, float]  # percent signal change at the centre, by group
    contrasts: Mapping[str, int]  # where a positive amplitude must show, and with which sign


def _everyone(amplitude: float) -> dict[str, float]:
    return dict.fromkeys(GROUPS, amplitude)


# A prediction error is the outcome minus the value, so it shows in both of those maps as well.
_ERROR = {"predictionError": 1, "outcome": 1, "feedbackValue": -1}

REGIONS = (
    Region("left motor cortex", (-38, -22, 54), "choice", _everyone(1.5), {"choice": 1}),
    Region("visual cortex", (4, -84, 4), "feedback", _everyone(1.5), {"feedback": 1}),
    Region("ventromedial prefrontal cortex", (-2, 48, -6), "chosen_value", _everyone(5), {"chosenValue": 1}),
    Region("right striatum", (16, 10, -4), "prediction_error", _everyone(4), _ERROR),
    Region("left insula", (-38, 18, 0), "prediction_error", _everyone(-4), _ERROR),
    Region("right parietal cortex", (40, -50, 44), "prediction_error", {"HC": 3, "GD": 8, "CUD": 3}, _ERROR),
)
