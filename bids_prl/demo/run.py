"""The two halves of a demo, in one folder."""

from pathlib import Path

import pandas as pd

from bids_prl.config.study_file import load_study
from bids_prl.demo.dataset import write_dataset
from bids_prl.demo.findings import compare_with_truth
from bids_prl.demo.scenario import Scenario
from bids_prl.derivatives.formats import tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.runtime.threads import single_threaded_blas
from bids_prl.runtime.workers import Workers
from bids_prl.stages.job import Job
from bids_prl.stages.levels import run_level


def simulate(root: Path, scenario: Scenario, orientation: str, threads: int) -> None:
    Output(root / "results").check([])
    with single_threaded_blas():
        truth = write_dataset(root / "bids", scenario, orientation, threads)
    Output(root).write({"truth.tsv": tsv_text(truth).encode()})


def analyse(root: Path, scenario: Scenario, threads: int, command: str) -> pd.DataFrame:
    output = Output(root / "results", command)
    run_level("all", Job(root / "bids", output, load_study(scenario.config), workers=Workers(threads)))
    findings = compare_with_truth(root / "results", scenario)
    Output(root).write({"findings.tsv": tsv_text(findings).encode()})
    return findings
