"""One contrast's maps, for every session of a cohort."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_prl.voxels import Voxels


@dataclass(frozen=True)
class Sample:
    sessions: pd.DataFrame  # participant_id, and `condition`: the session's cell of the within factors
    voxels: Voxels
    effects: np.ndarray  # (voxel, session), NaN without data
    variances: np.ndarray | None = None

    def by_person(self, weights: pd.Series | None) -> tuple[list[str], np.ndarray, np.ndarray | None]:
        """Those who have every weighted condition, and their effects and variances, of shape (voxel, person).

        Sessions of one condition are averaged. Without weights, so are the conditions that a person has.
        """
        people, effects, variances = [], [], []
        for person, own in self.sessions.reset_index(drop=True).groupby("participant_id", sort=False):
            counts = own["condition"].value_counts()
            wanted = pd.Series(1 / len(counts), counts.index) if weights is None else weights[weights != 0]
            if wanted.index.isin(counts.index).all():
                shares = own["condition"].map(wanted / counts).dropna().astype(np.float32)
                people.append(str(person))
                effects.append(self.effects[:, shares.index] @ shares.to_numpy())
                if self.variances is not None:
                    variances.append(self.variances[:, shares.index] @ shares.to_numpy() ** 2)
        shape = len(people), len(self.voxels)
        return people, np.reshape(effects, shape).T, None if self.variances is None else np.reshape(variances, shape).T
