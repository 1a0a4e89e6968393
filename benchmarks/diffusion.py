"""Effective samples a second of rlddm, beside Stan and HSSM for the same posterior, as in `benchmarks.sampling`.

The peers run four chains of 400 warm-up iterations and 1,000 draws. HSSM's time includes JAX's compiling, which it
repeats in every run.
"""

import argparse
import json
import logging
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cmdstanpy import CmdStanModel

from benchmarks.measure import cpu_seconds, print_heading
from benchmarks.recovery import players
from benchmarks.sampling import beside
from bids_prl import Schedule, simulate
from bids_prl.config.study import Study
from bids_prl.dataset.frame import read_frame
from bids_prl.fitting.engines.sampler import Sampling
from bids_prl.fitting.engines.stan_sampler import cpp_options
from bids_prl.fitting.problem import FitProblem
from bids_prl.fitting.settings import FitSettings
from bids_prl.learners import LEARNERS
from bids_prl.runtime.threads import single_threaded_blas

LEARNER, HERE = LEARNERS["rlddm"], Path(__file__).parent
WARMUP, DRAWS = 400, 1000


def ours(trials, sampling):
    study = Study(fit={"models": "rlddm"})
    problem = FitProblem(*read_frame(trials, study), FitSettings(sampling=sampling, progress=False))
    problem.sample(LEARNER)  # compiles
    start = cpu_seconds()
    posterior = problem.sample(LEARNER)
    return cpu_seconds() - start, posterior.model.natural_population(posterior.population)


def stan(folder, sampling, people):
    source = shutil.copy(HERE / "rlddm.stan", folder)
    program = CmdStanModel(stan_file=source, stanc_options={"O1": True}, cpp_options=cpp_options())
    # From Stan's random starts, the non-decision time exceeds every response time, and a chain can stay there.
    typical = {"beta": 3, "boundary": 1.5, "non_decision": 0.3}
    inits = {f"log_{name}": [np.log(value)] * people for name, value in typical.items()} | {"mean_lapse": 0.04}
    start, lengths = cpu_seconds(), {"iter_warmup": WARMUP, "iter_sampling": DRAWS}
    fit = program.sample(
        folder / "stan.json",
        chains=4,
        parallel_chains=1,
        seed=sampling.seed,
        inits=inits,
        show_progress=False,
        **lengths,
    )
    seconds = cpu_seconds() - start
    means = np.column_stack([fit.stan_variable(f"mean_{name}") for name in LEARNER.parameter_names])
    return seconds, np.stack([means, fit.stan_variable("spread")], axis=1).reshape(4, DRAWS, 2, -1)


def hssm(folder, python):
    subprocess.run([python, HERE / "hssm_peer.py", folder, str(WARMUP), str(DRAWS)], check=True)
    result = np.load(folder / "hssm.npz")
    return float(result["seconds"]), result["draws"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hssm", help="the Python of an environment that has HSSM")
    parser.add_argument("--people", type=int, default=24)
    parser.add_argument("--trials", type=int, default=160)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    logging.getLogger("cmdstanpy").disabled = True
    people, sampling = arguments.people, Sampling(seed=arguments.seed)
    truth = players(LEARNER, people, np.random.default_rng(arguments.seed))
    trials = simulate(LEARNER, truth, schedule=Schedule(arguments.trials, after_correct=(10, 15)), seed=arguments.seed)
    columns = {
        "choice": trials["choice"].astype(int),
        "win": trials["outcome"].astype(int),
        "time": trials["response_time"],
    }
    data = {name: values.to_numpy().reshape(people, -1).tolist() for name, values in columns.items()}
    print_heading("Peer", "Peer s", "Peer ESS", "bids_prl s", "bids_prl ESS", "Ratio of ESS/s", "Gap in MCSE")
    with TemporaryDirectory() as name, single_threaded_blas():
        (Path(name) / "stan.json").write_text(json.dumps(data | {"people": people, "trials": arguments.trials}))
        own = ours(trials, sampling)
        beside("Stan", stan(Path(name), sampling, people), own)
        if arguments.hssm:
            beside("HSSM", hssm(Path(name), arguments.hssm), own)
