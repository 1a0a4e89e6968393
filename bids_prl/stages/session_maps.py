"""The participant level's results, as the group level finds them: complete and alike, or refused."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.cohort import Cohort
from bids_prl.dataset.fmriprep import choose_space
from bids_prl.dataset.images import Image
from bids_prl.dataset.layout import parse_entities
from bids_prl.dataset.runs import by_session
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.output import Output
from bids_prl.errors import DataError, MissingInputError, NothingSelectedError, listed
from bids_prl.exclusions import Exclusion
from bids_prl.glm.sample import Sample
from bids_prl.runtime.threads import parallel_map
from bids_prl.stages.inputs import Inputs
from bids_prl.study import GroupOptions
from bids_prl.voxels import Voxels

_NOTABLE_GAP = 0.1  # of the voxels that most people cover
_COPIES, _WORKING_MAPS = 8, 150  # of each map that is read, and for clustering


@dataclass(frozen=True)
class SessionMaps:
    participant_id: str
    session: str | None
    prefix: str
    record: dict[str, Any]

    @property
    def contrasts(self) -> list[str]:
        return list(self.record["DegreesOfFreedom"])

    @property
    def name(self) -> str:
        return "_".join(filter(None, [self.participant_id, self.session]))


def session_table(sessions: list[SessionMaps]) -> pd.DataFrame:
    table = pd.DataFrame([(m.participant_id, m.session) for m in sessions], columns=["participant_id", "session"])
    return table.dropna(axis=1, how="all")


def find_session_maps(
    inputs: Inputs, fit: StoredFit, space: str | None
) -> tuple[str, list[SessionMaps], list[Exclusion]]:
    """The space, every session that should have maps, and all that was left out of them."""
    job, task = inputs.job, inputs.task
    made = job.output.root.glob(f"sub-*/**/*_task-{task}_space-*_glm.json")
    space = (space or choose_space({parse_entities(path.name)["space"] for path in made})).partition(":")[0]
    runs, exclusions = inputs.imaged_runs()
    if not runs:
        raise NothingSelectedError(
            f"{job.bids_dir}: no run is left for the group level. Check the labels and exclusions."
        )
    sessions, missing, stale = [], [], []
    for (person, session), own in by_session(runs).items():
        prefix = names.session_prefix(person, session, task, space)
        maps = SessionMaps(person, session, prefix, job.output.complete_record(names.glm_record(prefix)) or {})
        record, expected = maps.record, (fit.hash_for(person), job.settings_hash)
        if not record:
            missing.append(maps.name)
        elif (record["FitHash"], record["SettingsHash"]) != expected or {r["run"] for r in record["Runs"]} != {
            r.stem for r in own
        }:
            stale.append(maps.name)
        else:
            sessions.append(maps)
            exclusions += [Exclusion(**exclusion) for exclusion in record["Exclusions"]]
    if missing:
        raise MissingInputError(
            f"{job.output.root} has no finished maps in space {space} for {listed(missing)}. Run the level "
            "`participant` for them, or leave them out with `exclude` under [first_level]."
        )
    if stale:
        raise DataError(
            f"{job.output.root}: the maps of {listed(stale)} come from another fit, other settings or other runs. "
            "Run the level `participant` again, with the same --config and --seed for everyone."
        )
    return space, sessions, exclusions


@dataclass(frozen=True)
class GroupMaps:
    output: Output
    sessions: list[SessionMaps]
    cohort: Cohort
    options: GroupOptions

    @property
    def contrasts(self) -> list[str]:
        return list(dict.fromkeys(name for maps in self.sessions for name in maps.contrasts))

    @property
    def memory(self) -> int:
        """Roughly the most bytes that the tests of one contrast hold."""
        first = next(maps for maps in self.sessions if maps.contrasts)
        voxels = np.count_nonzero(self._image(first, first.contrasts[0], "variance").first_volume())
        return 4 * int(voxels) * (_COPIES * len(self.sessions) + _WORKING_MAPS)

    def sample(self, contrast: str, threads: int) -> tuple[Sample, list[Exclusion]]:
        """A contrast's maps, at the voxels that enough people cover, and what that leaves out."""
        sessions = [maps for maps in self.sessions if contrast in maps.contrasts]
        first = self._image(sessions[0], contrast, "variance")
        grid = first.grid

        def read(stat: str, keep: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
            def one(maps: SessionMaps) -> np.ndarray:
                (image := self._image(maps, contrast, stat)).require_grid(grid, first.path)
                return keep(image.first_volume())

            return parallel_map(one, sessions, threads)

        masks = list(read("variance", lambda variance: variance > 0))
        voxels, exclusions = self._shared_voxels(contrast, sessions, masks, grid)
        effects = np.empty((len(sessions), len(voxels)), np.float32)
        for row, effect, mask in zip(effects, read("effect", voxels.take), masks, strict=True):
            row[:] = np.where(voxels.take(mask), effect, np.nan)
        variances = np.array(list(read("variance", voxels.take))).T if self.options.estimator == "mixed" else None
        table = session_table(sessions)
        table["condition"] = Cohort(self.cohort.select(table).table, self.cohort.within).cell_names
        absent = [
            Exclusion(maps.participant_id, "group", f"contrast {contrast} of {maps.name}", "no run determines it")
            for maps in self.sessions
            if contrast not in maps.contrasts
        ]
        return Sample(table, voxels, effects.T, variances), absent + exclusions

    def _shared_voxels(
        self, contrast: str, sessions: list[SessionMaps], masks: list[np.ndarray], grid: Voxels
    ) -> tuple[Voxels, list[Exclusion]]:
        covered: dict[str, np.ndarray] = {}
        for maps, mask in zip(sessions, masks, strict=True):
            covered[maps.participant_id] = (
                covered[maps.participant_id] & mask if maps.participant_id in covered else mask
            )
        share = sum(mask.astype(np.int32) for mask in covered.values()) / len(covered)
        voxels, usual = Voxels(np.asarray(share >= self.options.coverage - 1e-9), grid.affine), share >= 0.5
        gaps = {person: np.count_nonzero(usual & ~mask) for person, mask in covered.items()}
        if not len(voxels):
            raise DataError(
                f"{self.output.root}: no voxel is covered in enough people. {max(gaps, key=gaps.__getitem__)} lacks "
                "most: check fMRIPrep's masks, and leave out those that failed with `exclude` under [first_level]."
            )
        notable, reason = _NOTABLE_GAP * np.count_nonzero(usual), "their images cover only part of the brain"
        return voxels, [
            Exclusion(person, "group", f"{gap} voxels of {contrast} in {person}", reason)
            for person, gap in gaps.items()
            if gap > notable
        ]

    def _image(self, maps: SessionMaps, contrast: str, stat: str) -> Image:
        return Image(self.output.root / names.statmap(maps.prefix, contrast, stat))
