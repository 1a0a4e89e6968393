"""Two jobs that a library could do, beside our own code for them. Times are CPU seconds."""

import time

import arviz
import numpy as np
from bids.layout import parse_file_entities

from benchmarks.measure import print_heading, print_row
from bids_prl.dataset.layout import parse_entities
from bids_prl.fitting.checks.convergence import rhat_and_ess, tail_ess

DRAWS = np.random.default_rng(0).normal(size=(4, 2000, 60, 5))
NAMES = [f"sub-{i}_task-prl_run-1_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz" for i in range(10_000)]


def seconds(function):
    function()
    start = time.process_time()
    function()
    return f"{time.process_time() - start:.2f}"


if __name__ == "__main__":
    dataset = arviz.convert_to_dataset(DRAWS)
    print_heading("Job", "Library", "bids_prl")
    print_row(
        "R-hat, bulk and tail ESS of 300 variables (ArviZ)",
        seconds(lambda: (arviz.rhat(dataset), arviz.ess(dataset), arviz.ess(dataset, method="tail"))),
        seconds(lambda: (rhat_and_ess(DRAWS), tail_ess(DRAWS))),
    )
    print_row(
        "Entities of 10,000 names (pybids)",
        seconds(lambda: [parse_file_entities(f"/{name}") for name in NAMES]),
        seconds(lambda: list(map(parse_entities, NAMES))),
    )
