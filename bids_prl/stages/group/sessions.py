"""The participant level's results, as the group level finds them: complete and current, or refused."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bids_prl.behavior.exclusions import Exclusion
from bids_prl.dataset.fmriprep import Fmriprep, choose_space, in_space, locate_fmriprep
from bids_prl.dataset.layout import BidsFile, parse_entities
from bids_prl.dataset.runs import by_session
from bids_prl.derivatives import names
from bids_prl.derivatives.description import DESCRIPTION
from bids_prl.derivatives.fits import CohortFit
from bids_prl.derivatives.records import SessionRecord
from bids_prl.errors import DataError, MissingInputError, NothingSelectedError, UserError, listed
from bids_prl.stages.group.plan import require_two_people
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant.keys import images_key, regressor_columns, regressors_key, settings_key
from bids_prl.stages.participant.plan import Session


@dataclass(frozen=True)
class SessionMaps:
    participant_id: str
    session: str | None
    prefix: str
    record: SessionRecord

    @property
    def contrasts(self) -> list[str]:
        return list(self.record.degrees_of_freedom)

    @property
    def name(self) -> str:
        return "_".join(filter(None, [self.participant_id, self.session]))


@dataclass(frozen=True)
class GroupInputs:
    space: str
    sessions: list[SessionMaps]
    exclusions: list[Exclusion]  # the runs that have no maps


def session_table(sessions: list[SessionMaps]) -> pd.DataFrame:
    table = pd.DataFrame([(m.participant_id, m.session) for m in sessions], columns=["participant_id", "session"])
    return table.dropna(axis=1, how="all")


def find_session_maps(inputs: Inputs, fit: CohortFit | None, just_made: Sequence[Session] = ()) -> GroupInputs:
    """Without pooling, the cohort's `fit` may not exist yet. Sessions that were `just_made` need no second check."""
    job, task = inputs.job, inputs.task
    runs, exclusions = inputs.imaged_runs()
    if not runs:
        raise NothingSelectedError(
            f"{job.source}: no run is left for the group level. Check the labels and exclusions."
        )
    space = (just_made[0].space if just_made else job.study.space or _space_of_maps(inputs)).partition(":")[0]
    fmriprep = None if just_made else _fmriprep(inputs)
    sessions, missing = [], []
    stale: dict[str, list[str]] = {}
    for (person, session), own in by_session(runs).items():
        prefix = names.session_prefix(person, session, task, space)
        if record := job.output.complete_record(names.glm_record(prefix), SessionRecord):
            sessions.append(maps := SessionMaps(person, session, prefix, record))
            if not just_made and (change := _change(inputs, fit, fmriprep, record, own)):
                stale.setdefault(change, []).append(maps.name)
        else:
            missing.append("_".join(filter(None, [person, session])))
    if missing:
        raise MissingInputError(
            f"{job.output.root} has no finished maps in space {space} for {listed(missing)}. Run the level "
            "`participant` for them, or leave them out with `exclude` under [first_level]."
        )
    for change, people in stale.items():
        apart = job.study.fit.pooling == "none" and not job.study.first_level.designs and "settings" in change
        also = (
            " Jobs that see only their own events may also need `feedback_apart` under [first_level]." if apart else ""
        )
        raise DataError(
            f"{job.output.root}: the maps of {listed(people)} come from {change}. "
            f"Run the level `participant` again, with the same --config and --seed for everyone.{also}"
        )
    require_two_people(inputs, (maps.participant_id for maps in sessions if maps.contrasts))
    return GroupInputs(space, sessions, exclusions)


def _space_of_maps(inputs: Inputs) -> str:
    records = inputs.job.output.record_names(names.glm_records("sub-*/**", inputs.task))
    return choose_space({parse_entities(Path(name).name)["space"] for name in records})


def _change(
    inputs: Inputs, fit: CohortFit | None, fmriprep: Fmriprep | None, record: SessionRecord, runs: list[BidsFile]
) -> str | None:
    """What the maps were made from, where that is no longer so. Images that are not at hand cannot be compared."""
    keys, asked = [run.key for run in runs], inputs.job.study.space or ""
    if record.settings_key != settings_key(inputs):
        return "other settings"
    if record.run_keys != keys:
        return "other runs"
    columns = regressor_columns(inputs, fit) if fit else []
    if fit and record.regressors_key != regressors_key(inputs, fit, record.participant_id, keys, columns):
        return "another fit"
    if ":" in asked and not in_space([BidsFile(Path(), Path(record.sources[0]))], asked):
        return f"other images than those of {asked}"
    with suppress(MissingInputError):
        if fmriprep and record.images_key != images_key(
            [fmriprep.scan(run, asked if ":" in asked else record.space) for run in runs]
        ):
            return "images, masks, confounds or a TR that have changed since"
    return None


def _fmriprep(inputs: Inputs) -> Fmriprep | None:
    """Without --derivatives, the one that the maps were made from, as it lies beside this copy of the dataset."""
    job = inputs.job
    links = (job.output.read(DESCRIPTION) or {}).get("DatasetLinks", {})
    places: list[Path | None] = [job.derivatives]
    if not job.derivatives and {"raw", "fmriprep"} <= links.keys():
        raw, derived = ((job.output.root / links[name]).resolve() for name in ("raw", "fmriprep"))
        places = [job.source / os.path.relpath(derived, raw), derived, None]
    for place in places:
        with suppress(UserError):
            return Fmriprep(locate_fmriprep(job.source, place), job.source, inputs.task, job.participants)
    return None
