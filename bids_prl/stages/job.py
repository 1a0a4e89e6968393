"""What one call of the app was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bids_prl.config.study import Study
from bids_prl.dataset.layout import BidsFile
from bids_prl.derivatives.output import Output
from bids_prl.errors import NothingSelectedError, listed
from bids_prl.runtime.workers import Workers


@dataclass(frozen=True)
class Job:
    bids_dir: Path
    output: Output
    study: Study = field(default_factory=Study)
    derivatives: Path | None = None
    participants: tuple[str, ...] = ()  # with their sub- prefix
    sessions: tuple[str, ...] = ()  # with their ses- prefix
    fit_dir: Path | None = None
    engine: Literal["nutpie", "stan"] = "nutpie"
    learner_files: tuple[Path, ...] = ()
    workers: Workers = field(default_factory=Workers)
    seed: int = 0

    def sees_cohort(self, level: str) -> bool:
        """A job that needs no cohort fit of its own reads only its own people's files."""
        independent = self.fit_dir is not None or self.study.fit.pooling == "none"
        return not (independent and level == "participant" and self.participants)

    def select(self, runs: Sequence[BidsFile]) -> list[BidsFile]:
        """The runs whose images this job is about."""
        for option, labels, known in (
            ("--participant-label", self.participants, {run.participant_id for run in runs}),
            ("--session-label", self.sessions, {run.session for run in runs if run.session}),
        ):
            if unknown := [label for label in labels if label not in known]:
                raise NothingSelectedError(
                    f"{option}: {self.bids_dir} has no events to analyse for {listed(unknown)}. "
                    f"It has {listed(sorted(known)) or 'none'}."
                )
        return [
            run
            for run in runs
            if run.participant_id in (self.participants or [run.participant_id])
            and run.session in (self.sessions or [run.session])
        ]
