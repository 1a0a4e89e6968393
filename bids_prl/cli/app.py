"""The bids_prl command: arguments in, exit code out."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bids_prl.cli import console
from bids_prl.cli.boutiques import PrintDescriptor
from bids_prl.errors import UnknownLevelError, suggestion

if TYPE_CHECKING:
    from bids_prl.learners import Learner

LEVELS = {
    "behavior": "fit the learning models to everyone's events; needs no images",
    "participant": "first-level maps, after making the fit if there is none",
    "group": "tests between people, with cluster correction",
    "all": "participant, then group",
}


def build_parser() -> console.Parser:
    parser = console.Parser(
        prog="bids_prl",
        description="Model-based fMRI of probabilistic reversal learning.",
        epilog="levels:\n" + "\n".join(f"  {level:<13}{text}" for level, text in LEVELS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "bids_dir",
        type=Path,
        metavar="BIDS_DIR",
        help="the raw dataset or, for `behavior`, a table of trials; it is only read",
    )
    add("output_dir", type=Path, metavar="OUTPUT_DIR", help="where results go")
    add("level", metavar="{" + ",".join(LEVELS) + "}", help="the level of analysis")
    add("--config", metavar="FILE_OR_NAME", help="a study description: a TOML file, or the name of a shipped one")
    add("--derivatives", type=Path, metavar="DIR", help="fMRIPrep's output (default: BIDS_DIR/derivatives/fmriprep)")
    for kind, whose in (("participant", "people"), ("session", "sessions")):
        text = f"analyse the images of these {whose} only; the fit always uses all"
        add(f"--{kind}-label", f"--{kind}_label", nargs="+", action="extend", default=[], metavar="LABEL", help=text)
    add("--task", help="the task (default: the one whose events have choices)")
    add("--space", help="fMRIPrep's output space, such as MNI152NLin6Asym:res-2 (default: MNI152NLin2009cAsym)")
    add("--fit-dir", type=Path, metavar="DIR", help="take the fit from this earlier output folder")
    add(
        "--engine",
        choices=["nutpie", "stan"],
        default="nutpie",
        help="the sampler; stan needs CmdStan (default: nutpie)",
    )
    add(
        "--learner",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="also fit the learners that this file defines",
    )
    add("--seed", type=console.WholeNumber(0), default=0, metavar="N", help="for sampling and permutation (default: 0)")
    add("--dry-run", action="store_true", help="show what was understood and what would be done, and write nothing")
    parser.add_resources()
    add("--scheduler", metavar="ADDRESS", help="send fits, runs and tests to this Dask cluster, as tcp://HOST:PORT")
    add("--bids-exec-spec", action=PrintDescriptor, nargs=0, help="print the Boutiques descriptor and exit")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    return console.exit_code_of(lambda: _run(build_parser().read(arguments)))


def _run(arguments: argparse.Namespace) -> None:
    if arguments.level not in LEVELS:
        raise UnknownLevelError(f"{arguments.level} is not a level of analysis. {suggestion(arguments.level, LEVELS)}")
    inputs = [arguments.bids_dir, arguments.derivatives or arguments.bids_dir / "derivatives/fmriprep"]
    threads = console.claim_resources(arguments, inputs, writes=not arguments.dry_run)
    from bids_prl.config.study_file import load_study

    overrides = {name: value for name in ("task", "space") if (value := getattr(arguments, name))}
    study = load_study(arguments.config).model_copy(update=overrides)

    from bids_prl.derivatives.output import Output
    from bids_prl.runtime.workers import Workers
    from bids_prl.stages.job import Job
    from bids_prl.stages.levels import run_level

    job = Job(
        source=arguments.bids_dir,
        output=Output(arguments.output_dir.absolute(), arguments.command),
        study=study,
        derivatives=arguments.derivatives,
        participants=_prefixed("sub-", arguments.participant_label),
        sessions=_prefixed("ses-", arguments.session_label),
        fit_dir=arguments.fit_dir,
        engine=arguments.engine,
        own_learners=_learners(arguments.learner),
        workers=Workers(threads, arguments.scheduler),
        seed=arguments.seed,
    )
    if arguments.dry_run:
        from bids_prl.stages.dry_run import dry_run

        for line in dry_run(arguments.level, job, described=arguments.config is not None):
            print(line, flush=True)
    else:
        run_level(arguments.level, job)


def _learners(paths: Sequence[Path]) -> tuple["Learner", ...]:
    if not paths:
        return ()
    from bids_prl.fitting.learner_choice import load_learners  # SymPy is slow to import

    return tuple(learner for path in paths for learner in load_learners(path))


def _prefixed(prefix: str, labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(prefix + label.removeprefix(prefix) for text in labels for label in text.replace(",", " ").split())
