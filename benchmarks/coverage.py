"""How often 95% intervals hold the truth, over cohorts that are drawn from the priors and play Zühlsdorff's task."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_prl import fit, simulate
from bids_prl.behavior.schedule import SCHEDULES
from bids_prl.fitting.priors import LINKS, prior_of
from bids_prl.learners import LEARNERS


def one_cohort(learner, seed, threads, group_size=12):
    rng = np.random.default_rng(seed)
    group = np.repeat([0, 1], group_size)
    people, means, sds = {"group": np.array(["a", "b"])[group]}, {}, {}
    for parameter in learner.parameters:
        name, (link, inverse) = parameter.name, LINKS[parameter.family]
        means[name], sds[name] = prior_of(parameter).rvs(2, random_state=rng), abs(rng.normal(0, parameter.spread))
        people[name] = inverse(rng.normal(link(means[name])[group], sds[name]))
    trials = simulate(learner, people, schedule=replace(SCHEDULES["zuhlsdorff2023"], runs=1), seed=seed)
    result = fit(trials, learner, seed=seed, threads=threads, progress=False, variances="pooled")
    names, population = learner.parameter_names, result.population
    tables = {
        "group means": (population.query("statistic == 'mean'"), np.concatenate([means[name] for name in names])),
        "standard deviations": (population.query("statistic == 'sd'"), [sds[name] for name in names]),
        "group differences": (result.differences, [means[name][0] - means[name][1] for name in names]),
        "people's parameters": (result.parameters, np.column_stack([people[name] for name in names]).ravel()),
    }
    rows = (
        pd.DataFrame({"quantity": quantity, "covered": (table["hdi95_low"] <= truth) & (table["hdi95_high"] >= truth)})
        for quantity, (table, truth) in tables.items()
    )
    return pd.concat(rows).assign(seed=seed, converged=result.converged)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="dualStim")
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    cohorts = pd.concat(
        one_cohort(LEARNERS[arguments.model], seed, arguments.threads) for seed in range(arguments.cohorts)
    )
    print(f"{cohorts.groupby('seed')['converged'].all().sum()} of {arguments.cohorts} fits converged. All are counted.")
    print("| Quantity | Intervals | Hold the truth |\n|---|---|---|")
    for quantity, covered in cohorts.groupby("quantity", sort=False)["covered"]:
        print(f"| {quantity} | {len(covered)} | {covered.mean():.1%} |")
