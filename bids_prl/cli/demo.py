"""The bids_prl_demo command: simulate a study, analyse it, and say what was found."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bids_prl.cli import console
from bids_prl.errors import UsageError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = console.Parser(prog="bids_prl_demo", description="Simulate a study with known effects, and analyse it.")
    add = parser.add_argument
    add("output_dir", type=Path, metavar="OUTPUT_DIR", help="gets the dataset in bids/ and the analysis in results/")
    add(
        "--study",
        choices=["zuhlsdorff2023", "lesage2017"],
        help="a paper's design and analysis (default: a small study)",
    )
    add("--seed", type=console.WholeNumber(0), metavar="N", help="simulate other people")
    add("--orientation", default="RAS", metavar="AXES", help="how the images are stored, such as LAS (default: RAS)")
    add("--simulate-only", action="store_true", help="write the dataset, to analyse it yourself")
    parser.add_resources()
    return console.exit_code_of(lambda: _run(parser.read(arguments)))


def _run(arguments: argparse.Namespace) -> None:
    if sorted(arguments.orientation.translate(str.maketrans("LPI", "RAS"))) != sorted("RAS"):
        raise UsageError(f"--orientation {arguments.orientation}: give one each of L or R, P or A, and I or S.")
    threads = console.claim_resources(arguments)

    from bids_prl.demo import papers, three_groups
    from bids_prl.demo.run import analyse, simulate

    scenario = {None: three_groups.SCENARIO, "zuhlsdorff2023": papers.ZUHLSDORFF, "lesage2017": papers.LESAGE}[
        arguments.study
    ]
    if arguments.seed is not None:
        scenario = replace(scenario, seed=arguments.seed)
    root = arguments.output_dir
    simulate(root, scenario, arguments.orientation, threads)
    if arguments.simulate_only:
        print(f"The dataset is in {root / 'bids'}")
        return
    findings = analyse(root, scenario, threads, arguments.command)
    width = findings["effect"].str.len().max()
    for row in findings.itertuples():
        verdict = "MISSED" if not row.found else "found" if row.planted else "not planted"
        print(f"{verdict:<12}{row.effect:<{width}}  {row.result}")
    planted, others = findings[findings["planted"]], (~findings["planted"]).sum()
    print(f"\nFound {planted['found'].sum()} of {len(planted)} planted effects, and {others} false headlines.")
    if others:
        print("Each of the three families of tests gives a false headline in about one study in twenty.")
    print(f"The report is {root / 'results/report.html'}")
