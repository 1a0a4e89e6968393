"""The participant level's results, as the group level finds them: complete and alike, or refused."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from bids_prl.dataset.fmriprep import choose_space
from bids_prl.dataset.images import Image
from bids_prl.dataset.layout import parse_entities
from bids_prl.dataset.runs import by_session
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.output import Output
from bids_prl.errors import DataError, MissingInputError, NothingSelectedError, listed
from bids_prl.exclusions import Exclusion
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant import settings_hash
from bids_prl.voxels import Voxels

_NATIVE_SPACES = {"T1w", "T2w", "anat", "func", "boldref", "individual"}


@dataclass(frozen=True)
class SessionMaps:
    participant_id: str
    session: str | None
    prefix: str
    record: dict[str, Any]

    @property
    def name(self) -> str:
        return "_".join(filter(None, [self.participant_id, self.session]))


def find_session_maps(inputs: Inputs, fit: StoredFit) -> tuple[str, list[SessionMaps], list[Exclusion]]:
    """The space, every session that should have maps, and all that was left out of them."""
    job, task = inputs.job, inputs.task
    made = job.output.root.glob(f"sub-*/**/*_task-{task}_space-*_glm.json")
    space = (job.study.space or choose_space({parse_entities(path.name)["space"] for path in made})).partition(":")[0]
    if space in _NATIVE_SPACES:
        raise DataError(
            f"Space {space} is each person's own, so voxels cannot be compared. Give a template with --space."
        )
    runs, exclusions = inputs.imaged_runs()
    if not runs:
        raise NothingSelectedError(
            f"{job.bids_dir}: no run is left for the group level. Check the labels and exclusions."
        )
    sessions, missing, stale = [], [], []
    for (person, session), own in by_session(runs).items():
        prefix = names.session_prefix(person, session, task, space)
        maps = SessionMaps(person, session, prefix, job.output.complete_record(names.glm_record(prefix)) or {})
        record, expected = maps.record, (fit.hash_for(person), settings_hash(job.study.first_level))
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


def read_effects(output: Output, sessions: list[SessionMaps], contrast: str) -> tuple[list[str], Voxels, np.ndarray]:
    """The people with this contrast, the voxels covered in all, and effects of shape (voxel, person).

    Sessions are never treated as people: a person's sessions are averaged.
    """
    paths = {
        stat: [output.root / names.statmap(maps.prefix, contrast, stat) for maps in sessions]
        for stat in ("effect", "variance")
    }
    first = Image(paths["variance"][0])
    voxels = Voxels(np.ones(first.shape, bool), first.affine)
    for image in map(Image, paths["variance"]):
        image.require_grid(voxels, first.path)
        voxels = Voxels(voxels.mask & (image.first_volume() > 0), voxels.affine)
        if not voxels.mask.any():
            raise DataError(f"{image.path} leaves no voxel that is covered in everyone. Check fMRIPrep's masks.")
    by_person = defaultdict(list)
    for maps, path in zip(sessions, paths["effect"], strict=True):
        by_person[maps.participant_id].append(voxels.take(Image(path).first_volume()))
    return list(by_person), voxels, np.column_stack([np.mean(effects, axis=0) for effects in by_person.values()])
