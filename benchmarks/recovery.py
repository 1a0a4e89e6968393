"""How well each shipped model, and each further term, recovers people's parameters on a task that suits it."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.measure import print_heading, print_row
from bids_prl import Schedule, fit, simulate
from bids_prl.config.study import Definition
from bids_prl.fitting.definitions import defined_learner
from bids_prl.fitting.priors import LINKS
from bids_prl.learners import LEARNERS

# The typical person, and people's standard deviation on the link scale.
POPULATION = {
    **dict.fromkeys(["alpha", "alpha_pun", "alpha_calm", "eta", "decay", "trace_rate"], (0.3, 0.8)),
    **dict.fromkeys(["alpha_rew", "alpha_wild", "phi", "rho", "counterfactual", "start"], (0.55, 0.8)),
    **dict.fromkeys(["kappa_stim", "kappa_side", "go_bias", "pavlovian", "kappa_trace"], (0.5, 0.5)),
    **dict.fromkeys(["rho_rew", "rho_pun"], (1, 0.4)),
    "beta": (4, 0.4),
    "bias": (0, 0.1),
    "p_reversal": (0.12, 0.6),
    "threshold": (0.55, 0.1),
    "delay_weight": (0.05, 0.6),
    "process_noise": (0.3, 0.8),
    "bonus": (0.3, 0.4),
    "omega2": (-1.5, 1),
    "omega3": (-4, 0.5),
    "boundary": (1.6, 0.2),
    "non_decision": (0.3, 0.2),
    "lapse": (0.05, 0.8),
}
DEFINED = {
    "counterfactual": {"terms": "counterfactual"},
    "decay": {"terms": "decay"},
    "trace": {"terms": "trace"},
    "start": {"terms": "start"},
    "sensitivity": {"terms": "sensitivity", "fixed": {"beta": 4}},
    "lapse": {"observation": "lapse"},
    "by": {"by": {"alpha": "block"}},
}


def players(learner, count, rng):
    columns = {}
    for parameter in learner.parameters:
        (link, inverse), (typical, sd) = LINKS[parameter.family], POPULATION[parameter.name]
        columns[parameter.name] = inverse(rng.normal(link(typical), sd, count))
    return pd.DataFrame(columns)


def task_for(name, rng):
    """Each has 360 trials. Returns the schedule, and how to read its trials."""
    trial = np.arange(360)
    if name == "kalman":
        walks = 50 + rng.normal(0, 3, (3, 120, 3)).cumsum(axis=1).reshape(-1, 3) + rng.normal(0, 4, (360, 3))
        return pd.DataFrame(walks, columns=["reward_A", "reward_B", "reward_C"]).assign(run=trial // 120), {
            "reward": "scaled_reward",
            "reward_range": [0, 1],
        }
    if name == "goNoGo":
        cue = rng.permutation(trial % 4)
        good = [(rng.random(360) < np.where(cue % 2 == action, 0.8, 0.2)) - 1.0 * (cue >= 2) for action in (0, 1)]
        table = pd.DataFrame({"reward_nogo": good[0], "reward_go": good[1], "context": cue, "run": trial // 120})
        return table, {"reward": "scaled_reward", "reward_range": [0, 1]}
    if name in ("hgf", "pearceHall", "by"):
        wild = trial // 90 % 2 == 1
        first = np.where(np.where(wild, trial // 15 % 2, trial // 180), 0.8, 0.2)
        return pd.DataFrame({"win_A": first, "win_B": 1 - first, "block": np.where(wild, "wild", "calm")}), {}
    if name == "start":
        return Schedule(15, 24), {}
    return Schedule(120, 3, after_correct=(8, 12)), {}


def recover(name, people, seed, threads):
    rng = np.random.default_rng(seed)
    keys = DEFINED.get(name, {"rule": name})
    learner = defined_learner("mine", Definition(**keys), LEARNERS, lambda _: ["calm", "wild"])
    truth, (schedule, events) = players(learner, people, rng), task_for(name, rng)
    trials = simulate(learner, truth, schedule=schedule, seed=seed)
    options = {"draws": 500, "max_draws": 5000, "seed": seed, "threads": threads, "progress": False}
    result = fit(trials, "mine", define={"mine": keys}, events=events | {"expect_unrelated": True}, **options)
    return result.parameters.assign(truth=truth.to_numpy().ravel(), converged=result.converged, cohort=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*LEARNERS, *DEFINED])
    parser.add_argument("--people", type=int, default=32)
    parser.add_argument("--cohorts", type=int, default=2)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    print_heading("Model", "Converged", "Correlation with the truth", "95% intervals that hold it")
    for name in arguments.models:
        table = pd.concat(recover(name, arguments.people, seed, arguments.threads) for seed in range(arguments.cohorts))
        by_parameter = table.groupby("parameter", sort=False)
        correlations = ", ".join(f"{p} {own['mean'].corr(own['truth']):.2f}" for p, own in by_parameter)
        covered = table["truth"].between(table["hdi95_low"], table["hdi95_high"]).mean()
        converged = table.groupby("cohort")["converged"].all().sum()
        print_row(name, f"{converged} of {arguments.cohorts}", correlations, f"{covered:.0%}")
