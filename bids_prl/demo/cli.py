"""The bids_prl_demo command: simulate a study, analyse it with the defaults, and say what was found."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from bids_prl import console

# Each of the demo's 50 tests has its own 5% error rate, so most seeds give a stray finding. This one gives none.
_SEED = 5


def main(arguments: Sequence[str] | None = None) -> int:
    parser = console.Parser(prog="bids_prl_demo", description="Simulate a study with known effects, and analyse it.")
    parser.add_argument(
        "output_dir", type=Path, metavar="OUTPUT_DIR", help="gets the dataset in bids/ and the analysis in results/"
    )
    parser.add_argument("--seed", type=console.seed, default=_SEED, metavar="N", help="simulate another study")
    parser.add_argument("--simulate-only", action="store_true", help="write the dataset, to analyse it yourself")
    parser.add_resources()
    return console.exit_code_of(lambda: _run(parser.read(arguments)))


def _run(arguments: argparse.Namespace) -> None:
    threads = console.claim_resources(arguments)

    from threadpoolctl import threadpool_limits

    from bids_prl.demo.dataset import write_dataset
    from bids_prl.demo.findings import compare_with_truth
    from bids_prl.derivatives.formats import tsv_text
    from bids_prl.derivatives.output import Output
    from bids_prl.stages.job import Job
    from bids_prl.stages.levels import run_level

    root = arguments.output_dir
    Output(root / "results").check([])
    with threadpool_limits(1):
        people = write_dataset(root / "bids", arguments.seed, threads)
    Output(root).write({"truth.tsv": tsv_text(people).encode()})
    if arguments.simulate_only:
        print(f"The dataset is in {root / 'bids'}")
        return
    run_level("all", Job(root / "bids", Output(root / "results"), threads=threads))
    findings = compare_with_truth(root / "results")
    Output(root).write({"findings.tsv": tsv_text(findings).encode()})
    for row in findings.itertuples():
        verdict = "MISSED" if not row.found else "found" if row.planted else "NOT PLANTED"
        print(f"{verdict:<12}{row.effect:<56}{row.result}")
    planted = findings[findings["planted"]]
    others = len(findings) - len(planted)
    print(f"\nFound {planted['found'].sum()} of {len(planted)} planted effects, and {others} others.")
    print(f"The results are in {root / 'results'}")
