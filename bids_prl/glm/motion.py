"""How much a person moved in a run, by the criteria of Zühlsdorff et al."""

import pandas as pd

MAX_FD = 0.5
MAX_DVARS = 1.5
MAX_MOVED = 0.1


def summarise_motion(motion: pd.DataFrame) -> dict[str, float | bool | None]:
    """From the framewise_displacement and std_dvars of the volumes analysed."""
    displacement = motion["framewise_displacement"]
    if displacement.isna().all():
        return dict.fromkeys(["mean_fd", "moved", "flagged"])
    moved = float(((displacement > MAX_FD) | (motion["std_dvars"] > MAX_DVARS)).mean())
    return {"mean_fd": float(displacement.mean()), "moved": moved, "flagged": moved > MAX_MOVED}
