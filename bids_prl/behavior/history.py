"""What a player brings to a trial from earlier ones. Real and simulated trials both pass through here."""

import numpy as np

NONE = -1


def history_inputs(
    last_option: np.ndarray, last_side: np.ndarray, side_of_first: np.ndarray, options: int
) -> dict[str, np.ndarray]:
    """A learner's history symbols, by name.

    `last_option` is the latest choice in this context, `last_side` (0 or 1) the latest side in time, and
    `side_of_first` where option 0 is now. Each is NONE where there is none. Sides describe two options only.
    """
    inputs = {f"same_stimulus_{k}": (last_option == k).astype(np.int8) for k in range(options)}
    if options == 2:
        known = (last_side != NONE) & (side_of_first != NONE)
        inputs["same_side_0"] = (known & (side_of_first == last_side)).astype(np.int8)
        inputs["same_side_1"] = (known & (side_of_first != last_side)).astype(np.int8)
    return inputs


def response_inputs(option: np.ndarray, outcome: np.ndarray, options: int) -> dict[str, np.ndarray]:
    """A learner's symbols for the choice and its outcome, by name."""
    return {"outcome": outcome.astype(np.int8)} | {f"chosen_{k}": (option == k).astype(np.int8) for k in range(options)}
