"""The tests between people that a cohort allows."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bids_prl.cohort import Cohort
from bids_prl.glm.group import GroupModel


@dataclass(frozen=True)
class Hypothesis:
    label: str  # letters and digits, for file names
    description: str
    groups: tuple[tuple[str, ...], ...]  # people: one group is tested against zero, and two against each other

    def model(self, cohort: Cohort, available: list[str]) -> tuple[list[str], GroupModel | None]:
        """The people with data and their model, which is None where they are too few."""
        groups = [[person for person in group if person in available] for group in self.groups]
        people = [person for group in groups for person in group]
        if min(map(len, groups)) < 2:
            return people, None
        group = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        rows = cohort.table.set_index("participant_id").loc[people].reset_index()
        covariates = Cohort(rows, covariates=cohort.covariates).covariate_columns.to_numpy(float)
        contrast = np.pad([1.0, -1.0][: len(groups)], (0, covariates.shape[1]))
        model = GroupModel(np.hstack([np.eye(len(groups))[group], covariates]), contrast, group)
        return people, model if model.is_estimable else None


def hypotheses(cohort: Cohort) -> Iterator[Hypothesis]:
    """The mean, each group, and each pair of groups, for a cohort with one row a person."""
    people = cohort.table["participant_id"]
    yield Hypothesis("mean", "The mean over everyone", (tuple(people),))
    if len(cohort.cells) > 1:
        groups = [
            (label, name, tuple(people[cohort.cell == i]))
            for i, (label, name) in enumerate(zip(cell_labels(cohort), cohort.cells.index, strict=True))
        ]
        for label, name, members in groups:
            yield Hypothesis(label, f"The mean of group {name}", (members,))
        for (label_a, a, members_a), (label_b, b, members_b) in combinations(groups, 2):
            yield Hypothesis(f"{label_a}Minus{label_b}", f"Group {a} minus group {b}", (members_a, members_b))


def cell_labels(cohort: Cohort) -> list[str]:
    """Names that are safe in a file name, and distinct even where case is ignored."""
    labels = [
        re.sub(
            "[^A-Za-z0-9]",
            "",
            "".join(level if level[0].isalpha() else factor + level for factor, level in levels.items()),
        )[:40]
        for levels in cohort.cells.to_dict("records")
    ]
    uses = Counter(label.lower() for label in [*labels, "mean", ""])
    clash = any(uses[label.lower()] > 1 for label in labels)
    return [f"group{i}{label}" for i, label in enumerate(labels, 1)] if clash else labels
