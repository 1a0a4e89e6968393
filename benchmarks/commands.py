"""The command line at four sizes, on one core: wall time and peak memory, with compiled code cached."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import command, print_heading, print_row
from benchmarks.studies import ONE_MODEL, SEVEN_MODELS, SIZES, cohort, write_events, write_images

ALONE = ONE_MODEL + 'pooling = "none"\n'
RECOVERY = ONE_MODEL + '[simulation]\nschedule = "zuhlsdorff2023"\nrecovery = 2\n'
METHODS = {
    "permutation": "",
    "random fields with mixed effects": 'correction = "random fields"\nestimator = "mixed"\n',
    "Monte Carlo": 'correction = "monte carlo"\n',
}


def costs(folder, size, skip_images):
    people, runs, trials = SIZES[size]
    table = cohort(people, runs, trials)
    bids = write_events(folder / "bids", table)

    def call(out, level, config, *options, data=bids):
        (folder / "study.toml").write_text(config)
        return command(data, folder / out, level, "--config", folder / "study.toml", "--nprocs=1", *options)

    yield "`--help`", command("--help")
    yield "`behavior --dry-run`", call("one", "behavior", "", "--dry-run")
    yield "`behavior`, one model", call("one", "behavior", ONE_MODEL)
    yield "The same again, with nothing to do", call("one", "behavior", ONE_MODEL)
    shutil.rmtree(folder / "one/figures")
    yield "The same, redoing the reports", call("one", "behavior", ONE_MODEL)
    yield "`behavior`, seven models without pooling", call("none", "behavior", SEVEN_MODELS + 'pooling = "none"\n')
    if size != "10× trials":  # recovery plays the task, whose length is its own
        yield "Simulations and two recovery cohorts, added to a fit", call("one", "behavior", RECOVERY)
    if not size.startswith("10×"):  # `functions learners` times each of these fits with ten times the people
        yield "`behavior`, seven models", call("seven", "behavior", SEVEN_MODELS)
        yield "`behavior`, the default", call("default", "behavior", "")
    if skip_images:
        return
    first_runs = table[table["run"] == 1]
    write_images(short := write_events(folder / "short", first_runs), first_runs, (6, 6, 6), distinct=6)
    yield "`participant`, everyone, one run each", call("maps", "participant", ALONE, data=short)
    call("maps", "behavior", ALONE, data=short)
    for name, options in METHODS.items():
        yield f"`group`, {name}", call("maps", "group", f"{ALONE}[group]\n{options}", data=short)
    yield "`all`, with nothing to do", call("maps", "all", f"{ALONE}[group]\n{options}", data=short)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    sizes, rows = parser.parse_args().sizes, {}
    with TemporaryDirectory() as name:
        dict(costs(Path(name), "small", False))  # compiles
    for size in sizes:
        with TemporaryDirectory() as name:
            for job, cost in costs(Path(name), size, skip_images=size == "10× trials"):
                rows.setdefault(job, {})[size] = cost
                print(f"{size}: {job}: {cost}", flush=True)
    print_heading("Command", *sizes)
    for job, row in rows.items():
        print_row(job, *(row.get(size, "") for size in sizes))
