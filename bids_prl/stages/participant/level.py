"""The participant level: each session's maps, from the cohort's fit and fMRIPrep's images."""

import logging
from collections.abc import Sequence
from pathlib import Path

from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.errors import listed
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant.plan import Session

log = logging.getLogger(__name__)


def run_participant(inputs: Inputs, fit: StoredFit, root: Path, sessions: Sequence[Session]) -> None:
    job, designs = inputs.job, inputs.designs
    described = {name: f"The design for the contrasts {listed(d.contrasts)}." for name, d in designs.items()}
    job.output.prepare(described, raw=job.bids_dir, fmriprep=root)
    if job.fit_dir or not inputs.whole_cohort:
        tables = [names.trial_table(run.key) for run in inputs.runs]
        job.output.write(fit.files([*tables, *map(names.sidecar, tables)]))

    keyed = ((session, session.key(inputs, fit)) for session in sessions)
    stale = [(s, key) for s, key in keyed if not job.output.is_current(names.glm_record(s.prefix), key)]
    log.info("First level: %d sessions to analyse, %d up to date.", len(stale), len(sessions) - len(stale))
    if not stale:
        return
    from bids_prl.stages.participant.sessions import analyse_sessions  # nilearn and numba are slow to import

    failures = analyse_sessions(inputs, fit, root, stale)
    if failures:
        first, others = next(iter(failures.values())), "; the others are done" * (len(failures) < len(sessions))
        raise type(first)(f"{listed(failures)} failed{others}. {first}")
