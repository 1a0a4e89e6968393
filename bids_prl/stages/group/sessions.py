"""The participant level's results, as the group level finds them: complete and alike, or refused."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bids_prl.behavior.exclusions import Exclusion
from bids_prl.dataset.fmriprep import choose_space
from bids_prl.dataset.layout import parse_entities
from bids_prl.dataset.runs import by_session
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.errors import DataError, MissingInputError, NothingSelectedError, listed
from bids_prl.stages.group.plan import require_two_people
from bids_prl.stages.inputs import Inputs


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
    inputs: Inputs, fit: StoredFit | None, space: str | None
) -> tuple[str, list[SessionMaps], list[Exclusion]]:
    """The space, every session that should have maps, and all that was left out of them.

    Without pooling, the cohort's `fit` may not have been made yet.
    """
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
        record = maps.record
        expected = fit.hash_for(person) if fit else record.get("FitHash"), inputs.settings_hash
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
        unpooled = job.study.fit.pooling == "none" and not job.study.first_level.designs
        also = (
            " Jobs that see only their own events may also need `feedback_apart` under [first_level]."
            if unpooled
            else ""
        )
        raise DataError(
            f"{job.output.root}: the maps of {listed(stale)} come from another fit, other settings or other runs. "
            f"Run the level `participant` again, with the same --config and --seed for everyone.{also}"
        )
    require_two_people(inputs, (maps.participant_id for maps in sessions if maps.contrasts))
    return space, sessions, exclusions
