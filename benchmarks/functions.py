"""The Python API at four sizes, on one core: wall time and the peak memory of a fresh process."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import gaussian_filter

import bids_prl
from benchmarks import measure
from benchmarks.studies import SIZES, brain, cohort, players, schedule, write_events
from bids_prl.config.study import Study
from bids_prl.dataset.frame import read_frame
from bids_prl.dataset.runs import find_runs, read_trials
from bids_prl.derivatives.formats import map_files
from bids_prl.derivatives.output import Output
from bids_prl.fitting.evidence.bridge import bridge_evidence
from bids_prl.fitting.evidence.nested import nested_evidence
from bids_prl.fitting.hierarchy.approximation import approximate
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.native import NativeDensity
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.problem import FitProblem
from bids_prl.fitting.settings import FitSettings
from bids_prl.glm.group.fit import fit_group
from bids_prl.glm.group.model import GroupModel
from bids_prl.inference.correction import Correction, Noise, Search, p_values_for
from bids_prl.learners import LEARNERS

DEFAULTS = Study()


def indexing(size, folder):
    return lambda: len(find_runs(folder, None, DEFAULTS.events)[0])


def reading(size, folder):
    runs, _ = find_runs(folder, None, DEFAULTS.events)
    return lambda: len(read_trials(runs, DEFAULTS.events))


def simulation(size, folder):
    people = players(size[0], np.random.default_rng(0))
    return lambda: len(bids_prl.simulate("dualStimSide", people, schedule=schedule(*size[1:])))


def fitting(size, folder, model="dualStimSide", threads=1, **options):
    trials, options = cohort(*size), {"variances": "pooled"} | options
    with warnings.catch_warnings(action="ignore"):  # this only loads the code
        bids_prl.fit(cohort(*SIZES["small"]), model, draws=100, max_draws=100, progress=False, **options)

    def work():
        result = bids_prl.fit(trials, model, threads=threads, progress=False, **options)
        return result if result.tables and result.converged else None

    return work


def fit_and_evidence(size, folder):
    """The estimators are timed apart, on the fit's own posterior, so as to sample once."""
    problem, learner = (
        FitProblem(*read_frame(cohort(*size), DEFAULTS), FitSettings(variances="pooled", progress=False)),
        LEARNERS["dualStimSide"],
    )

    def work():
        times, start = {}, time.perf_counter()
        posterior = problem.sample(learner)
        for name, step in (("fit", None), ("nested", nested_evidence), ("bridge", bridge_evidence)):
            if step:
                step(posterior, seed=posterior.sampling.seed)
            times[name], start = time.perf_counter() - start, time.perf_counter()
        return times

    return work


def converges(size, folder, **settings):
    fit = fitting(size, folder, **settings)
    return lambda: fit() is not None


def gradient_microseconds(size, name):
    problem = FitProblem(*read_frame(cohort(*size), DEFAULTS), FitSettings())
    model = Hierarchy(Likelihood(LEARNERS[name], problem.choices), problem.cohort, variances="pooled")
    density = NativeDensity(model, approximate(model)[0])
    point = np.zeros(density.size)
    times = []
    for _ in range(200):
        start = time.perf_counter()
        density(point)
        times.append(time.perf_counter() - start)
    return 1e6 * np.median(times)


def clusters(size, folder, method, iterations=5000):
    voxels, rng, group = brain((2, 2, 2)), np.random.default_rng(0), np.arange(size[0]) % 2
    fields = (gaussian_filter(rng.standard_normal(voxels.mask.shape, np.float32), 1.5) for _ in group)
    values = np.array([voxels.take(field) for field in fields]).T

    def work():
        fit = fit_group(GroupModel(np.eye(2)[group], np.array([1.0, -1]), group), values, voxels)
        search = Search(voxels, 3.1, Correction(method, iterations=iterations))
        return len(search.clusters(voxels.unmask(fit.estimate.z), p_values_for(fit, search, Noise(lambda: fit))).table)

    return work


def writing_maps(size, folder):
    voxels, rng = brain((2, 2, 2)), np.random.default_rng(0)

    def work():
        for number in range(size[0]):
            Output(folder / "maps").write(map_files(f"{number}.nii.gz", rng.standard_normal(len(voxels)), voxels, {}))

    return work


OF_WINS_AND_LOSSES = [name for name, each in LEARNERS.items() if not (each.graded or each.observation.timed)]
OF_TRIALS = {
    "Indexing a dataset": indexing,
    "Reading its trials": reading,
    "`simulate`": simulation,
    '`fit`, with `pooling="none"`': partial(converges, pooling="none"),
}
OF_MAPS = {
    "Two groups, 5000 permutations": partial(clusters, method="permutation"),
    "The same with 500": partial(clusters, method="permutation", iterations=500),
    "Two groups, random fields": partial(clusters, method="random fields"),
    "Two groups, 5000 simulated fields": partial(clusters, method="monte carlo"),
    "Writing a map for each person": writing_maps,
}


def features(sizes):
    measure.print_heading("Function", *sizes)
    with TemporaryDirectory() as name:
        inputs = [(SIZES[size], write_events(Path(name) / size, cohort(*SIZES[size]))) for size in sizes]
        for job, prepare in OF_TRIALS.items():
            measure.print_row(job, *(measure.function(prepare, *each)[0] for each in inputs))
        fits = [measure.function(fit_and_evidence, *each) for each in inputs]
        measure.print_row("`fit`", *(cost._replace(seconds=times["fit"]) for cost, times in fits))
        for part in ("nested", "bridge"):
            measure.print_row(f"Of that, {part} evidence", *(f"{times[part]:.1f} s" for _, times in fits))


def maps(sizes):
    sizes = [size for size in sizes if size != "10× trials"]
    measure.print_heading("Function", *sizes)
    for job, prepare in OF_MAPS.items():
        with TemporaryDirectory() as name:
            measure.print_row(job, *(measure.function(prepare, SIZES[size], Path(name) / size)[0] for size in sizes))


def gradients(sizes):
    measure.print_heading("Gradient", *sizes)
    for name in OF_WINS_AND_LOSSES:
        measure.print_row(name, *(f"{gradient_microseconds(SIZES[size], name):.0f} µs" for size in sizes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (features, maps, gradients)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments = parser.parse_args()
    parts[arguments.part](arguments.sizes)
