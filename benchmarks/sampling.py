"""Effective samples a second, beside a hand-tuned Stan program for the same posterior. Both get one core.

The figure is the smallest bulk ESS of the population's parameters, by ArviZ, over the CPU time of warm-up and sampling
(and of our pilot). Compiling is left out on both sides.
"""

import argparse
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import arviz
import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel
from threadpoolctl import threadpool_limits

from bids_prl.behavior.choices import encode_choices
from bids_prl.derivatives.output import Output
from bids_prl.fitting.engine import Sampling
from bids_prl.fitting.hierarchy import Hierarchy
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.posterior import sample_posterior
from bids_prl.fitting.stan_engine import cpp_options
from bids_prl.learners import LEARNERS
from bids_prl.stages.inputs import read_inputs
from bids_prl.stages.job import Job

LEARNER = LEARNERS["dualStimSide"]
STAN_GROUPS = ["HC", "GD", "CUD"]


def cpu_seconds():
    """Of this process and its finished children, so that other load on the machine counts for little."""
    return sum(os.times()[:4])


def cohort_model(bids_dir):
    inputs = read_inputs(Job(bids_dir, Output(bids_dir / "derivatives/unused")))
    choices = encode_choices(inputs.trials)
    return Hierarchy(Likelihood(LEARNER, choices), inputs.cohort.select(choices.units))


def ours(model, seed):
    """Seconds, and draws of shape (chain, draw, group means and then the spread, parameter)."""
    start = cpu_seconds()
    population = sample_posterior(model, Sampling(seed=seed)).population
    seconds = cpu_seconds() - start
    means = model.cell_means(population)[:, :, model.cohort.cells.index.get_indexer(STAN_GROUPS)]
    return seconds, np.concatenate([means, np.exp(population[:, :, -1:])], axis=2)


def stan(program, data, seed, draws):
    start = cpu_seconds()
    fit = program.sample(
        data, chains=4, parallel_chains=1, iter_warmup=draws, iter_sampling=draws, seed=seed, show_progress=False
    )
    seconds = cpu_seconds() - start
    means = np.stack([fit.stan_variable(f"mean_{name}") for name in LEARNER.parameter_names], axis=2)
    return seconds, np.concatenate([means, fit.stan_variable("spread")[:, None]], axis=1).reshape(4, draws, 4, -1)


def bulk_ess(draws):
    return np.array([arviz.ess(variable) for variable in np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)])


def discrepancy(first, second):
    """The largest difference of posterior means, in Monte Carlo standard errors."""
    errors = np.hypot(*(draws.std(axis=(0, 1)).ravel() / np.sqrt(bulk_ess(draws)) for draws in (first, second)))
    return np.abs((first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))).ravel() / errors).max()


def seven_models(folder, peer_ess_per_second):
    """A whole call of the command, with kernels still to compile, against Stan reaching that ESS for one model."""
    command = [sys.executable, "-m", "bids_prl", folder / "bids", folder / "out", "behavior", "--nprocs=1"]
    start = cpu_seconds()
    subprocess.run([*command, "--work-dir", folder / "work"], check=True, capture_output=True)
    seconds = cpu_seconds() - start
    winner = pd.read_table(folder / "out/group/task-prl_comparison.tsv")["model"][0]
    ess = pd.read_table(folder / f"out/group/task-prl_model-{LEARNER.name}_population.tsv")["ess_bulk"].min()
    return (
        f"Seven models, evidence and all tables: {seconds:.0f} s, and {winner} wins. Stan needs "
        f"{ess / peer_ess_per_second:.0f} s for the same ESS ({ess:.0f}) of {LEARNER.name} alone."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baselines", type=Path, help="the folder with make_cohort.py and tuned.stan")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--stan-draws", type=int, default=1000)
    arguments = parser.parse_args()
    logging.getLogger("cmdstanpy").disabled = True
    with TemporaryDirectory() as name, threadpool_limits(1):
        folder = Path(name)
        source = shutil.copyfile(arguments.baselines / "tuned.stan", folder / "tuned.stan")
        program = CmdStanModel(stan_file=source, stanc_options={"O1": True}, cpp_options=cpp_options())
        print("| Cohort | Stan s | Stan ESS | bids_prl s | bids_prl ESS | Ratio of ESS/s | Largest gap, in MCSE |")
        print("|---|---|---|---|---|---|---|")
        for seed in range(arguments.repeats):
            subprocess.run(
                [sys.executable, arguments.baselines / "make_cohort.py", folder, f"--seed={seed}"], check=True
            )
            model = cohort_model(folder / "bids")
            sample_posterior(model, Sampling(warmup=50, draws=50), max_draws=50)  # compiles
            (peer_seconds, peer), (seconds, draws) = (
                stan(program, folder / "stan.json", seed, arguments.stan_draws),
                ours(model, seed),
            )
            peer_ess, ess = bulk_ess(peer).min(), bulk_ess(draws).min()
            ratio = ess / seconds / (peer_ess / peer_seconds)
            timings = f"{peer_seconds:.0f} | {peer_ess:.0f} | {seconds:.1f} | {ess:.0f}"
            print(f"| {seed} | {timings} | {ratio:.0f}× | {discrepancy(peer, draws):.1f} |", flush=True)
        print(seven_models(folder, peer_ess / peer_seconds))
