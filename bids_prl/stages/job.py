"""What one call of the app was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from bids_prl.config.study import Study
from bids_prl.dataset.layout import BidsFile
from bids_prl.dataset.spreadsheets import spreadsheets_at
from bids_prl.derivatives.output import Output
from bids_prl.errors import NotBidsError, NothingSelectedError, UsageError, listed
from bids_prl.runtime.workers import Workers

if TYPE_CHECKING:
    from bids_prl.learners import Learner


@dataclass(frozen=True)
class Job:
    source: Path  # a BIDS dataset, a table of trials, or a folder of such tables
    output: Output
    study: Study = field(default_factory=Study)
    derivatives: Path | None = None
    participants: tuple[str, ...] = ()  # with their sub- prefix
    sessions: tuple[str, ...] = ()  # with their ses- prefix
    fit_dir: Path | None = None
    engine: Literal["nutpie", "stan"] = "nutpie"
    own_learners: tuple["Learner", ...] = ()
    workers: Workers = field(default_factory=Workers)
    seed: int = 0
    frame: pd.DataFrame | None = field(default=None, compare=False)  # in place of the source

    @cached_property
    def is_table(self) -> bool:
        return self.frame is not None or bool(spreadsheets_at(self.source))

    @property
    def needs_no_cohort(self) -> bool:
        """Whether one person's maps can be made without fitting everyone."""
        return self.fit_dir is not None or self.study.fit.pooling == "none"

    def check_level(self, level: str) -> None:
        if self.is_table and level != "behavior":
            raise NotBidsError(f"{self.source} is not a BIDS dataset, so it has no images. Use the level `behavior`.")
        if level == "behavior" and self.fit_dir:
            raise UsageError("The level `behavior` makes a fit, so it cannot take one from --fit-dir. Leave that out.")

    def sees_cohort(self, level: str) -> bool:
        """A job that needs no cohort fit of its own reads only its own people's files."""
        return not (self.needs_no_cohort and level == "participant" and self.participants)

    def select(self, runs: Sequence[BidsFile]) -> list[BidsFile]:
        """The runs whose images this job is about."""
        for option, labels, known in (
            ("--participant-label", self.participants, {run.participant_id for run in runs}),
            ("--session-label", self.sessions, {run.session for run in runs if run.session}),
        ):
            if unknown := [label for label in labels if label not in known]:
                raise NothingSelectedError(
                    f"{option}: {self.source} has no events to analyse for {listed(unknown)}. "
                    f"It has {listed(sorted(known)) or 'none'}."
                )
        return [
            run
            for run in runs
            if run.participant_id in (self.participants or [run.participant_id])
            and run.session in (self.sessions or [run.session])
        ]
