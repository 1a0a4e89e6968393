"""Effective samples a second, beside Stan programs for the same posterior. Each side gets one core.

The figure is the smallest bulk ESS of the population's parameters, by ArviZ, over the CPU time of warm-up and sampling
(and of our approximation). Compiling is left out on both sides.
"""

import argparse
import logging
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import arviz
import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel

from benchmarks.measure import command, cpu_seconds, print_heading, print_row
from benchmarks.studies import ONE_MODEL
from bids_prl.behavior.choices import encode_choices
from bids_prl.derivatives.output import Output
from bids_prl.fitting.engines.nutpie_sampler import sample_with_nutpie
from bids_prl.fitting.engines.sampler import Sampling
from bids_prl.fitting.engines.stan_sampler import compile_program, cpp_options, sample_with_stan
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.posterior import AMPLE_ESS, sample_posterior
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.learners import LEARNERS
from bids_prl.runtime.threads import single_threaded_blas
from bids_prl.stages.inputs import read_inputs
from bids_prl.stages.job import Job

LEARNER = LEARNERS["dualStimSide"]
STAN_GROUPS = ["HC", "GD", "CUD"]


def cohort_model(bids_dir):
    """With one spread for all groups, as the Stan programs have."""
    inputs = read_inputs(Job(bids_dir, Output(bids_dir / "derivatives/unused")))
    choices = encode_choices(inputs.data.trials)
    return Hierarchy(Likelihood(LEARNER, choices), inputs.data.cohort.select(choices.units), variances="pooled")


def ours(model, sampling, engine):
    """Seconds, and draws of shape (chain, draw, group means and then the spread, parameter)."""
    start = cpu_seconds()
    population = sample_posterior(model, sampling, engine, wanted_ess=AMPLE_ESS).population
    seconds = cpu_seconds() - start
    means = model.cell_means(population)[:, :, model.cohort.cells.index.get_indexer(STAN_GROUPS)]
    return seconds, np.concatenate([means, np.exp(population[:, :, -1:])], axis=2)


def stan(source, folder, seed, warmup, draws):
    source = shutil.copyfile(source, folder / source.name)
    program = CmdStanModel(stan_file=source, stanc_options={"O1": True}, cpp_options=cpp_options())
    start = cpu_seconds()
    lengths = {"iter_warmup": warmup, "iter_sampling": draws}
    fit = program.sample(folder / "stan.json", chains=4, parallel_chains=1, seed=seed, show_progress=False, **lengths)
    seconds = cpu_seconds() - start
    means = np.stack([fit.stan_variable(f"mean_{name}") for name in LEARNER.parameter_names], axis=2)
    return seconds, np.concatenate([means, fit.stan_variable("spread")[:, None]], axis=1).reshape(4, draws, 4, -1)


def bulk_ess(draws):
    return np.array([arviz.ess(variable) for variable in np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)])


def discrepancy(first, second):
    """The largest difference of posterior means, in Monte Carlo standard errors."""
    errors = np.hypot(*(draws.std(axis=(0, 1)).ravel() / np.sqrt(bulk_ess(draws)) for draws in (first, second)))
    return np.abs((first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))).ravel() / errors).max()


def report(name, peer, seconds, ess, gap=""):
    peer_seconds, peer_ess = peer[0], bulk_ess(peer[1]).min()
    ratio = ess / seconds / (peer_ess / peer_seconds)
    print_row(name, f"{peer_seconds:.0f}", f"{peer_ess:.0f}", f"{seconds:.1f}", f"{ess:.0f}", f"{ratio:.1f}×", gap)


def beside(name, peer, own):
    report(name, peer, own[0], bulk_ess(own[1]).min(), f"{discrepancy(peer[1], own[1]):.1f}")


def default_engine(folder, baselines, model, seed):
    sample_posterior(model, Sampling(draws=50), max_draws=0)  # compiles
    peer = stan(baselines / "tuned.stan", folder, seed, 1000, 1000)
    beside(f"Sampling, cohort {seed}", peer, ours(model, Sampling(seed=seed), sample_with_nutpie))
    (folder / "one.toml").write_text(ONE_MODEL)
    for out in ("compiling", "out"):
        cost = command(folder / "bids", folder / out, "behavior", "--nprocs=1", "--config", folder / "one.toml")
    ess = pd.read_table(folder / f"out/group/task-prl_model-{LEARNER.name}_population.tsv")["ess_bulk"].min()
    report(f"A whole `behavior` call, cohort {seed}", peer, cost.cpu, ess)


def stan_engine(folder, baselines, model, seed):
    """Both sides get short chains, as the plain program is slow."""
    compile_program(model)
    sampling = Sampling(seed=seed, draws=500)
    own = ours(model, sampling, sample_with_stan)
    beside(
        f"The Stan engine, cohort {seed}",
        stan(baselines / "plain.stan", folder, seed, 300, sampling.draws),
        own,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baselines", type=Path, help="the folder with make_cohort.py, tuned.stan and plain.stan")
    parser.add_argument("--engine", choices=["nutpie", "stan"], default="nutpie")
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--trials", type=int, default=195, help="in a run")
    arguments = parser.parse_args()
    size = [f"--runs={arguments.runs}", f"--trials={arguments.trials}"]
    logging.getLogger("cmdstanpy").disabled = True
    print_heading("Job", "Stan s", "Stan ESS", "bids_prl s", "bids_prl ESS", "Ratio of ESS/s", "Gap in MCSE")
    for seed in arguments.seeds:
        with TemporaryDirectory() as name, single_threaded_blas():
            subprocess.run(
                [sys.executable, arguments.baselines / "make_cohort.py", name, f"--seed={seed}", *size], check=True
            )
            compare = default_engine if arguments.engine == "nutpie" else stan_engine
            compare(Path(name), arguments.baselines, cohort_model(Path(name) / "bids"), seed)
