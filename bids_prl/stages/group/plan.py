"""What the group level needs besides maps, read and checked before any long work."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bids_prl.config.study import Study
from bids_prl.dataset.atlases import SmallVolume, cached_template, load_atlases
from bids_prl.derivatives.digests import array_digest
from bids_prl.errors import DataError, UsageError, suggestion
from bids_prl.glm.first_level.default_designs import default_conjunctions
from bids_prl.inference.anatomy import Atlas
from bids_prl.stages.inputs import Inputs

_NATIVE_SPACES = {"T1w", "T2w", "anat", "func", "boldref", "individual"}


@dataclass(frozen=True)
class Anatomy:
    space: str
    atlases: list[Atlas]
    small_volume: SmallVolume | None

    @classmethod
    def of(cls, study: Study, space: str) -> "Anatomy":
        if space in _NATIVE_SPACES:
            raise DataError(
                f"Space {space} is each person's own, so voxels cannot be compared. Give a template with --space."
            )
        atlases, regions = load_atlases(study.group.atlases, space), study.group.small_volume
        return cls(space, atlases, SmallVolume(regions, space, atlases) if regions else None)

    @property
    def metadata(self) -> dict[str, Any]:
        template = cached_template(self.space)
        return {
            "Atlases": [atlas.source for atlas in self.atlases],
            "SmallVolume": self.small_volume and self.small_volume.name,
            "Template": template and f"TemplateFlow: {template.name}",
        }

    @property
    def fingerprint(self) -> list[Any]:
        images = [*self.atlases, *(self.small_volume.atlases if self.small_volume else [])]
        return [(array_digest(image.labels), image.affine.tolist(), list(image.names.items())) for image in images]


def require_two_people(inputs: Inputs, people: Iterable[str]) -> None:
    if len(set(people)) < 2:
        raise DataError(
            f"{inputs.job.output.root}: the group level needs the maps of at least two people. Analyse more."
        )


def conjunctions_of(inputs: Inputs) -> dict[str, dict[str, Any]]:
    study = inputs.job.study
    if study.group.conjunctions is None:
        return {} if study.first_level.designs else default_conjunctions(inputs.design_facts.feedback_apart)
    known = [name for design in inputs.designs.values() for name in design.contrasts]
    for name, parts in study.group.conjunctions.items():
        if name.lower() in map(str.lower, known):
            raise UsageError(f"The conjunction {name} has the name of a contrast. Give it another.")
        for unknown in parts.keys() - set(known):
            raise UsageError(
                f"The conjunction {name} uses {unknown}, which is no contrast. {suggestion(unknown, known)}"
            )
    return dict(study.group.conjunctions)


def tested_parameters(study: Study, parameters: pd.DataFrame) -> pd.DataFrame:
    """By participant_id, averaged over sessions."""
    people = parameters.drop(columns="session", errors="ignore").groupby("participant_id").mean()
    return people[parameter_names(study, list(people))]


def parameter_names(study: Study, known: list[str]) -> list[str]:
    asked = known if study.group.parameters == ("all",) else list(study.group.parameters)
    for name in asked:
        if name not in known:
            raise UsageError(
                f"`parameters` under [group] lists {name}, which the regressors' model lacks. "
                f"{suggestion(name, known)} Another model is named as `regressors` under [fit]."
            )
    return asked
