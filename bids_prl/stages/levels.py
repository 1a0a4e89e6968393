"""What each analysis level consists of. A level imports only what it uses."""

from threadpoolctl import threadpool_limits

from bids_prl.stages.inputs import read_inputs
from bids_prl.stages.job import Job


def run_level(level: str, job: Job) -> None:
    inputs = read_inputs(job, whole_cohort=not (job.fit_dir and level == "participant" and job.participants))
    job.output.check([job.bids_dir])
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)

    # Work is spread over our own threads, in pieces too small for BLAS to split.
    with threadpool_limits(1):
        if level == "behavior":
            from bids_prl.stages.behavior import run_behavior

            run_behavior(inputs)
        if level in ("participant", "all"):
            from bids_prl.stages.participant import run_participant

            run_participant(inputs)
        if level in ("group", "all"):
            from bids_prl.stages.group import run_group

            run_group(inputs)
