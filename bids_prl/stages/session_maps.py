"""The participant level's results, as the group level finds them: complete and alike, or refused."""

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
from bids_prl.errors import DataError, MissingInputError, NothingSelectedError, listed
from bids_prl.exclusions import Exclusion
from bids_prl.glm.sample import Sample
from bids_prl.progress import parallel_map
from bids_prl.stages.inputs import Inputs
from bids_prl.voxels import Voxels

_NOTABLE_GAP = 0.1  # of the voxels that most people cover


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


def read_sample(inputs: Inputs, everyone: list[SessionMaps], contrast: str) -> tuple[Sample, list[Exclusion]]:
    """A contrast's maps, at the voxels that enough people cover, and what that leaves out."""
    job, sessions = inputs.job, [maps for maps in everyone if contrast in maps.contrasts]
    exclusions = [
        Exclusion(maps.participant_id, "group", f"contrast {contrast} of {maps.name}", "no run determines it")
        for maps in everyone
        if contrast not in maps.contrasts
    ]

    def image(maps: SessionMaps, stat: str) -> Image:
        return Image(job.output.root / names.statmap(maps.prefix, contrast, stat))

    first = image(sessions[0], "variance")
    grid = Voxels(np.ones(first.shape, bool), first.affine)
    covered: dict[str, np.ndarray] = {}
    for maps in sessions:
        (variance := image(maps, "variance")).require_grid(grid, first.path)
        covered[maps.participant_id] = covered.get(maps.participant_id, True) & (variance.first_volume() > 0)
    share = sum(mask.astype(np.int32) for mask in covered.values()) / len(covered)
    voxels, usual = Voxels(np.asarray(share >= job.study.group.coverage - 1e-9), grid.affine), share >= 0.5
    gaps = {person: int((usual & ~mask).sum()) for person, mask in covered.items()}
    if not len(voxels):
        raise DataError(
            f"{job.output.root}: no voxel is covered in enough people. {max(gaps, key=gaps.__getitem__)} lacks most: "
            "check fMRIPrep's masks, and leave out those that failed with `exclude` under [first_level]."
        )
    exclusions += [
        Exclusion(
            person, "group", f"{gap} voxels of {contrast} in {person}", "their images cover only part of the brain"
        )
        for person, gap in gaps.items()
        if gap > _NOTABLE_GAP * np.sum(usual)
    ]

    def read(stat: str) -> np.ndarray:
        return np.array(
            list(parallel_map(lambda m: voxels.take(image(m, stat).first_volume()), sessions, job.threads))
        ).T

    effects, variances = read("effect"), read("variance")
    effects[variances <= 0] = np.nan
    table = pd.DataFrame([(m.participant_id, m.session) for m in sessions], columns=["participant_id", "session"])
    table = table[list(inputs.sessions)]
    conditions = Cohort(inputs.cohort.select(table).table, inputs.cohort.within)
    table["condition"] = conditions.cells.index[conditions.cell]
    return Sample(table, voxels, effects, variances if job.study.group.estimator == "mixed" else None), exclusions
