"""Plain second implementations, one trial at a time. They share no code with the package."""

import numpy as np
import pandas as pd
from scipy.special import log_softmax


def random_trials(rng, people=5, options=2, contexts=1, longest=40, sessions=1):
    """Arbitrary choices with misses, in runs of unequal length."""
    runs = []
    for person, session, run in np.ndindex(people, sessions, 2):
        count = rng.integers(12 * contexts, longest * contexts)
        choice = np.where(rng.random(count) < 0.6, rng.integers(options, size=count), np.nan)
        choice = pd.Series(choice).ffill().where(rng.random(count) > 0.1)
        choice[:options] = range(options)
        table = {
            "participant_id": f"sub-{person}",
            "session": f"ses-{session}",
            "run": run,
            "context": np.where(np.arange(count) < options, run % contexts, rng.integers(contexts, size=count)),
            "choice": choice,
            "outcome": pd.Series(rng.integers(2, size=count)).where(choice.notna()),
            "side": pd.Series(rng.choice(["left", "right"], count)).where(choice.notna()),
        }
        runs.append(pd.DataFrame(table))
    return pd.concat(runs, ignore_index=True)


class DeltaRule:
    def __init__(self, p, options):
        self.p, self.q, self.last = p, np.full(options, 0.5), None

    def utilities(self):
        return self.p["beta"] * self.q + self.p.get("kappa_stim", 0) * (np.arange(len(self.q)) == self.last)

    def rate(self, outcome):
        return self.p["alpha"] if "alpha" in self.p else self.p["alpha_rew" if outcome else "alpha_pun"]

    def learn(self, choice, outcome):
        """Returns the outcome that was expected."""
        value = self.q[choice]
        self.q[choice] += self.rate(outcome) * (outcome - value)
        return value


class Biased(DeltaRule):
    def utilities(self):
        return np.array([self.p["beta"] * (self.q[0] - self.q[1] - self.p["bias"]), 0])


class Fictitious(DeltaRule):
    def learn(self, choice, outcome):
        self.q[1 - choice] += self.rate(outcome) * (1 - outcome - self.q[1 - choice])
        return super().learn(choice, outcome)


class Ewa(DeltaRule):
    def __init__(self, p, options):
        self.p, self.q, self.n, self.last = p, np.zeros(options), np.zeros(options), None

    def learn(self, choice, outcome):
        value, n = self.q[choice], self.n[choice]
        self.n[choice] = self.p["rho"] * n + 1
        self.q[choice] = (self.p["phi"] * n * value + outcome) / self.n[choice]
        return value


class Hmm:
    """The forward algorithm over which option is correct."""

    def __init__(self, p, options):
        self.p, self.correct, self.last, self.history = p, np.full(2, 0.5), None, []

    def utilities(self):
        if self.last is None:
            return np.zeros(2)
        since_shift = next((i for i, past in enumerate(reversed(self.history)) if past != self.last), len(self.history))
        incorrect = 1 - self.correct[self.last] * np.exp(-self.p.get("delay_weight", 0) * max(since_shift - 4, 0))
        return (np.arange(2) != self.last) * self.p["beta"] * (incorrect - self.p["threshold"])

    def learn(self, choice, outcome):
        prior = (1 - self.p["p_reversal"]) * self.correct + self.p["p_reversal"] * self.correct[::-1]
        wins = np.where(np.arange(2) == choice, 0.75, 0.25)
        joint = prior * (wins if outcome else 1 - wins)
        self.correct = joint / joint.sum()
        self.history.append(choice)
        return prior @ wins


AGENTS = {
    "rwBias": Biased,
    "fictitious": Fictitious,
    "dualFictitious": Fictitious,
    "ewa": Ewa,
    "hmm1": Hmm,
    "hmm2": Hmm,
}
OF_THE_PAPERS = ["delta", "deltaStim", "dual", "dualStim", "dualSide", "dualStimSide", *AGENTS]


def follow(name, p, trials, options, reset="run"):
    """The log probability of each of one person's choices, and its value. Both are NaN on a miss."""
    result = {}
    for _, stretch in trials.groupby(["session", "run"] if reset == "run" else ["session"]):
        agents, last_side = {}, None
        for trial in stretch.dropna(subset="choice").itertuples():
            agent, choice = agents.setdefault(trial.context, AGENTS.get(name, DeltaRule)(p, options)), int(trial.choice)
            utilities = agent.utilities()
            if last_side is not None and "kappa_side" in p:
                utilities[choice if trial.side == last_side else 1 - choice] += p["kappa_side"]
            result[trial.Index] = log_softmax(utilities)[choice], agent.learn(choice, trial.outcome)
            agent.last, last_side = choice, trial.side
    return pd.DataFrame.from_dict(result, "index", columns=["log_probability", "chosen_value"]).reindex(trials.index)


def follow_all(learner, parameters, trials, options, reset="run"):
    people = trials.groupby("participant_id", sort=False)
    return pd.concat(
        follow(learner.name, dict(zip(learner.parameter_names, row, strict=True)), own, options, reset)
        for row, (_, own) in zip(parameters, people, strict=True)
    )


def random_parameters(learner, count, rng):
    draw = {
        "beta": lambda: rng.uniform(0.05, 0.95, count),
        "gamma": lambda: rng.uniform(0.2, 8, count),
        "normal": lambda: rng.normal(0, 1, count),
    }
    return np.column_stack([draw[parameter.family]() for parameter in learner.parameters])


def finite_differences(function, x, step=1e-6):
    """Central differences along the last axis of x."""
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(x.shape[-1])], axis=-1)
