"""The cost of fitting: beside the first release, with ten times the people, on two cores, and for 5,000 people."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks import measure
from benchmarks.functions import converges
from benchmarks.studies import SEVEN_MODELS, cohort, write_events
from bids_prl import analyse, cli
from bids_prl.stages.behavior import checks as stage
from bids_prl.stages.behavior import search

RELEASE = "a305cb3"
SEVEN = ["delta", "deltaStim", "dual", "dualStim", "dualSide", "dualStimSide", "ewa"]
_UNPOOLED = """
import sys, time, pandas, bids_prl
everything = pandas.read_csv(sys.argv[1])
for data in (everything[:-1], everything):  # the first pass loads the kernels, and nothing else carries over
    start = time.perf_counter()
    for model in sys.argv[2:]:
        bids_prl.fit(data, model, pooling="none", threads=1, progress=False)
print(time.perf_counter() - start)
"""


def behavior(folder, source, config, cache, code=None, threads=1):
    """A call into a new output folder, with compiled code kept in `cache`, by this tree or the one in `code`."""
    (folder / "study.toml").write_text(config)
    variables = {"BIDS_PRL_CACHE": str(folder / cache)} | (
        {"PYTHONPATH": str(code), "PYTHONSAFEPATH": "1"} if code else {}
    )
    with TemporaryDirectory() as out, patch.dict(os.environ, variables):
        return measure.command(source, out, "behavior", "--config", folder / "study.toml", "--nprocs", threads)


def release(folder, runs, trials, arguments):
    (old := folder / "release").mkdir()
    archive = subprocess.run(["git", "-C", arguments.repository, "archive", RELEASE], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
    if not (old / "bids_prl/descriptions").exists():
        (old / "bids_prl/descriptions").symlink_to(old / "descriptions")
    table = cohort(56, runs, trials, arguments.seed)
    call = partial(behavior, folder, write_events(folder / "bids", table))

    def row(job, theirs, ours):
        measure.print_row(job, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}×")

    measure.print_heading(f"56 people, {runs * trials} trials each", "0.1.0", "Now", "Speed-up")
    row("Nothing compiled: its seven models, our search", call("", "old", old).cpu, call("", "new").cpu)
    call(SEVEN_MODELS, "new")  # compiles
    row("`behavior`, seven models", call("", "old", old).cpu, call(SEVEN_MODELS, "new").cpu)
    table.iloc[:, :7].to_csv(folder / "trials.csv")
    command = [sys.executable, "-P", "-c", _UNPOOLED, folder / "trials.csv", *SEVEN]
    seconds = [
        float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)}))
        for code in (old, Path.cwd())
    ]
    row("`fit`, seven models without pooling", *seconds)


def cores(folder, runs, trials, arguments):
    """One core and two take turns, as the machine's speed drifts."""
    source = write_events(folder / "bids", cohort(56, runs, trials, arguments.seed))

    def row(job, seconds):
        one, two = np.median(np.reshape(seconds, (-1, 2)), axis=0)
        measure.print_row(job, f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}×")

    measure.print_heading(f"56 people, {runs * trials} trials each", "One core", "Two", "Speed-up")
    row("`behavior`, nothing compiled", [behavior(folder, source, "", f"on{n}", threads=n).seconds for n in (1, 2)])
    row("`behavior`", [behavior(folder, source, "", "on2", threads=n).seconds for n in (1, 2)])
    with patch.dict(os.environ, {"BIDS_PRL_CACHE": str(folder / "on2")}):
        turns = [(_searches(source, 1), _searches(source, 2), _searches(source, 1, 1) / 2) for _ in range(5)]
    row("Its search alone, median of 5", np.array(turns)[:, :2])
    row("This machine's limit: two searches at once, for each", np.array(turns)[:, ::2])


def _searches(source, *threads):
    """The mean seconds of searches that run at the same time, each in its own process."""
    with ThreadPoolExecutor(len(threads)) as pool:
        return np.mean(list(pool.map(lambda count: measure.function(_search_alone, source, count)[1], threads)))


def checks(folder, runs, trials, arguments):
    """What the checks that follow a fit add to a default call, in CPU seconds."""
    source = write_events(folder / "bids", cohort(56, runs, trials, arguments.seed))
    for _ in range(2 - arguments.compiled):
        cost, seconds = measure.function(_with_timed_checks, source)
    print(f"The checks take {seconds:.1f} s, and the rest of the call {cost.cpu - seconds:.1f} s.")


def _with_timed_checks(source):
    real, spent = stage.check_models, []

    def timed(*given):
        start, result = time.process_time(), real(*given)
        spent.append(time.process_time() - start)
        return result

    def call():
        with TemporaryDirectory() as out, patch.object(stage, "check_models", timed):
            analyse(source, out, threads=1, progress=False)
        return sum(spent)

    return call


def _search_alone(source, threads):
    """Within the command, which ends there."""
    real, spent = search.find_fits, []

    def timed(*given, **options):
        start = time.perf_counter()
        real(*given, **options)
        spent.append(time.perf_counter() - start)
        sys.exit()

    def call():
        quiet, ended = redirect_stderr(StringIO()), suppress(SystemExit)
        with TemporaryDirectory() as out, patch.object(search, "find_fits", timed), quiet, ended:
            cli.main([str(source), out, "behavior", "--nprocs", str(threads)])
        return spent[0]

    return call


def people(_folder, runs, trials, arguments):
    measure.print_heading(f"`fit`, {runs * trials} trials each", "56 people", "560 people", "Ratio")
    for name in arguments.models:
        fits = [measure.function(partial(converges, model=name), (count, runs, trials), None) for count in (56, 560)]
        cells = (f"{cost.cpu:.1f} s" + " (not converged)" * (not ok) for cost, ok in fits)
        measure.print_row(name, *cells, f"{fits[1][0].cpu / fits[0][0].cpu:.0f}×")


def online(folder, _runs, _trials, arguments):
    cohort(5000, 1, 100, arguments.seed).iloc[:, :7].to_csv(folder / "online.csv", index=False)
    print(
        "5,000 people with 100 trials each, from a CSV to the report:",
        behavior(folder, folder / "online.csv", "", "new", threads=arguments.threads),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (release, cores, checks, people, online)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--short", action="store_true", help="90 trials a person in place of 585")
    parser.add_argument("--models", nargs="+", default=[*SEVEN, "fictitious", "dualFictitious", "hmm1", "hmm2"])
    parser.add_argument("--compiled", action="store_true", help="the cache is warm already, for the part `checks`")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repository", type=Path, default=Path.cwd())
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        for part in options.parts:
            parts[part](Path(name), *((1, 90) if options.short else (3, 195)), options)
