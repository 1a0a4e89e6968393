"""The two halves of a demo, in one folder."""

from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from bids_prl.demo.dataset import write_dataset
from bids_prl.demo.findings import compare_with_truth
from bids_prl.demo.scenario import Scenario
from bids_prl.derivatives.formats import tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.stages.job import Job
from bids_prl.stages.levels import run_level
from bids_prl.study_file import load_study


def simulate(root: Path, scenario: Scenario, orientation: str, threads: int) -> None:
    Output(root / "results").check([])
    with threadpool_limits(1):
        truth = write_dataset(root / "bids", scenario, orientation, threads)
    Output(root).write({"truth.tsv": tsv_text(truth).encode()})


def analyse(root: Path, scenario: Scenario, threads: int) -> pd.DataFrame:
    run_level("all", Job(root / "bids", Output(root / "results"), load_study(scenario.config), threads=threads))
    findings = compare_with_truth(root / "results", scenario)
    Output(root).write({"findings.tsv": tsv_text(findings).encode()})
    return findings
