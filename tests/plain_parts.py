"""Every rule, term and observation once more, with `if` and one trial at a time. It shares no code with the package."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp

# What each kind of task has. The options are letters, so that they sort as they are listed.
TASKS = {
    "plain": {},
    "three options": {"options": "ABC"},
    "graded": {"graded": True, "forgone": 0.5, "forced": 0.15, "silent": 0.15},
    "full feedback": {"forgone": 1, "silent": 0.1, "forced": 0.1},
    "pairs": {"options": "ABCD", "offered": (2,), "graded": True, "forgone": 0.5, "forced": 0.15, "silent": 0.15},
    "subsets": {"options": "ABCD", "offered": (1, 2, 3), "silent": 0.15},
    "go": {"options": ("go", "nogo"), "graded": True},
}


def rich_trials(rng, task, people=3, count=30):
    """Arbitrary choices, as a trial table with two runs a person."""
    has, rows = TASKS[task], []
    options = list(has.get("options", "AB"))
    for person, run, t in np.ndindex(people, 2, count + 5):
        offer = sorted(rng.permutation(options)[: rng.choice(has.get("offered", [len(options)]))])
        choice = rng.choice(offer)
        if t < len(options):  # so that all options meet, and are chosen
            choice, offer = options[t], sorted({options[t], options[t - 1]}) if "offered" in has else offer
        taught, forced = rng.random() >= has.get("silent", 0), rng.random() < has.get("forced", 0) or len(offer) == 1
        reward, forgone = rng.normal(0.5, 0.5, 2) if has.get("graded") else rng.integers(2, size=2)
        row = {"participant_id": f"sub-{person}", "run": run, "choice": choice, "side": rng.choice(["left", "right"])}
        row |= {"trial_type": "forced" if forced else "free", "block": rng.choice(["calm", "wild"])}
        row |= {"response_time": rng.choice([0.02, 6, np.nan, *rng.uniform(0.4, 1.5, 12)]), "stake": rng.random()}
        row |= {"offered_options": "|".join(offer)} if "offered" in has else {}
        if taught:
            row |= {"outcome": float(reward > 0.5)} | ({"scaled_reward": reward} if has.get("graded") else {})
            row |= {"scaled_forgone": forgone} if rng.random() < has.get("forgone", 0) else {}
        missed = t >= len(options) and rng.random() < 0.08
        if t < count + 2 * person:
            rows.append({key: row[key] for key in ("participant_id", "run")} if missed else row)
    return pd.DataFrame(rows)


def wiener_log_density(time, boundary, drift):
    """At the upper bound, from the middle: the sums of Feller (1968), with many terms."""
    u, k = time / boundary**2, np.arange(-60, 61)
    if u < 1:
        series, signs = logsumexp(-((0.5 + 2 * k) ** 2) / (2 * u), b=0.5 + 2 * k, return_sign=True)
        series -= math.log(2 * math.pi * u**3) / 2
    else:
        k = np.arange(1, 60)
        series, signs = logsumexp(
            -((k * math.pi) ** 2) * u / 2, b=math.pi * k * np.sin(k * math.pi / 2), return_sign=True
        )
    assert signs > 0
    return series + drift * boundary / 2 - drift**2 * time / 2 - 2 * math.log(boundary)


def stray_density(time):
    """For one of two options."""
    return stats.t.pdf(time, 3, scale=0.5 / math.sqrt(3))


class Agent:
    """Terms take part where their parameters are given."""

    def __init__(self, rule, options, p):
        self.rule, self.options, self.start = rule, options, p.get("start", 0 if rule == "ewa" else 0.5)
        self.q, self.extra = dict.fromkeys(options, self.start), dict.fromkeys(options, 0 if rule == "ewa" else 1)
        self.trace, self.history, self.cue = defaultdict(float), [], 0.5
        self.mu, self.precision, self.belief = [0, 0], [1, 1], 0.5

    def expected(self, p):
        if self.rule == "hgf":
            return dict(zip(self.options, expit([self.mu[0], -self.mu[0]]), strict=True))
        if self.rule == "hmm":
            prior = self.belief * (1 - p["p_reversal"]) + (1 - self.belief) * p["p_reversal"]
            return dict(zip(self.options, [0.25 + prior / 2, 0.75 - prior / 2], strict=True))
        return dict(self.q)

    def utility(self, p, option, offer):
        last = next((past for past in reversed(self.history) if past in offer), None)
        total = p.get("kappa_stim", 0) * (option == last) + p.get("kappa_trace", 0) * self.trace[option]
        if option == "go":
            total += p.get("go_bias", 0) + p.get("pavlovian", 0) * (2 * self.cue - 1)
        if self.rule == "kalman":
            total += p["bonus"] * math.sqrt(self.extra[option])
        if self.rule != "hmm":
            return total + p["beta"] * (self.expected(p)[option] + p.get("bias", 0) * (option == self.options[1]))
        streak = next((i for i, past in enumerate(reversed(self.history)) if past != last), len(self.history))
        correct = self.belief if option == self.options[0] else 1 - self.belief
        correct *= math.exp(-p.get("delay_weight", 0) * max(streak - 4, 0))
        return total + (option == last) * p["beta"] * (p["threshold"] - 1 + correct)

    def remember(self, p, choice, offer):
        self.history.append(choice)
        for option in offer:
            self.trace[option] += p.get("trace_rate", 0) * ((option == choice) - self.trace[option])

    def learn(self, p, trial, offer):
        first_paid = (trial["choice"] == self.options[0]) == (trial["outcome"] == 1)
        if self.rule == "hmm":
            prior = 2 * self.expected(p)[self.options[0]] - 0.5
            odds = prior / (1 - prior) * (3 if first_paid else 1 / 3)
            self.belief = odds / (1 + odds)
        elif self.rule == "hgf":
            self.filter(p, first_paid)
        else:
            self.learn_values(p, trial, offer)

    def filter(self, p, paid):
        """In the notation of Mathys et al. (2014)."""
        expected, v2 = expit(self.mu[0]), math.exp(self.mu[1] + p["omega2"])
        hat2, hat3 = 1 / (1 / self.precision[0] + v2), 1 / (1 / self.precision[1] + math.exp(p["omega3"]))
        w2, hat2 = v2 * hat2, max(hat2, 1 / 8)
        pi2 = hat2 + expected * (1 - expected)
        mu2 = self.mu[0] + (paid - expected) / pi2
        delta2 = (1 / pi2 + (mu2 - self.mu[0]) ** 2) * hat2 - 1
        pi3 = max(hat3 + w2 / 2 * (w2 + (2 * w2 - 1) * delta2), hat3 / 2)
        self.mu, self.precision = [mu2, self.mu[1] + w2 * delta2 / (2 * pi3)], [pi2, pi3]

    def learn_values(self, p, trial, offer):
        choice, reward, forgone = (
            trial["choice"],
            trial.get("scaled_reward", trial["outcome"]),
            trial.get("scaled_forgone"),
        )
        better = worth(p, reward) > self.q[choice] if "scaled_reward" in trial else reward == 1
        self.cue += rate(p, better) * (worth(p, reward) - self.cue)
        for option in self.options:
            weight, target, good = 1, worth(p, reward), better
            seen = option == choice or (option in offer and forgone is not None)
            if option != choice and seen:
                weight, target = p.get("counterfactual", 1), worth(p, forgone)
                good = target > self.q[option]
            elif option != choice:
                weight, target = p.get("counterfactual", 0) * (option in offer), worth(p, 1 - reward)
            error, extra = target - self.q[option], self.extra[option]
            if self.rule == "delta":
                self.q[option] += weight * rate(p, good) * error
            elif self.rule == "pearceHall":
                self.q[option] += weight * rate(p, good) * extra * error
                self.extra[option] += weight * p["eta"] * (abs(error) - extra)
            elif self.rule == "kalman":
                self.q[option] += weight * extra / (extra + 1) * error
                self.extra[option] += p["process_noise"] - weight * extra**2 / (extra + 1)
            else:
                attraction = (p["phi"] * extra * self.q[option] + target) / (p["rho"] * extra + 1)
                self.q[option] += weight * (attraction - self.q[option])
                self.extra[option] += weight * (p["rho"] * extra + 1 - extra)
            if not seen:
                self.q[option] += p.get("decay", 0) * (self.start - self.q[option])


def worth(p, reward):
    return 0.5 + p.get("rho_rew" if reward > 0.5 else "rho_pun", 1) * (reward - 0.5)


def rate(p, good):
    return p.get("alpha_rew" if good else "alpha_pun", p.get("alpha", 0))


def log_density(p, utilities, trial):
    """Of the response, and of the choice alone."""
    mine, lapse, time = utilities[trial["choice"]], p.get("lapse", 0), trial.get("response_time")

    def mixed(meant, stray):
        return np.logaddexp(math.log1p(-lapse) + meant, math.log(lapse * stray)) if lapse else meant

    scale = p.get("boundary", 1)
    choice = mixed(scale * mine - logsumexp([scale * u for u in utilities.values()]), 1 / len(utilities))
    if "boundary" not in p or time is None:
        return choice, choice
    decision, drift = time - p["non_decision"], 2 * mine - sum(utilities.values())
    return mixed(wiener_log_density(decision, scale, drift) if decision > 0 else -np.inf, stray_density(time)), choice


def follow(rule, parameters, trials):
    """For each answered trial: its log density, and the values. `parameters` has a dictionary for each person."""
    options, result = sorted(trials["choice"].dropna().unique()), {}
    for (person, _), run in trials.dropna(subset="choice").groupby(["participant_id", "run"]):
        agent = last_side = None
        for index, row in run.to_dict("index").items():
            trial = {name: value for name, value in row.items() if pd.notna(value)}
            p = {name.removesuffix(f"_{trial['block']}"): value for name, value in parameters[person].items()}
            agent, choice = agent or Agent(rule, options, p), trial["choice"]
            offer = trial["offered_options"].split("|") if "offered_options" in trial else options
            expected, others = agent.expected(p), [option for option in offer if option != choice]
            result[index] = {"chosen_value": expected[choice], "log_density": 0.0}
            result[index] |= {"unchosen_value": np.mean([expected[other] for other in others])} if others else {}
            if trial["trial_type"] != "forced":
                utilities = {option: agent.utility(p, option, offer) for option in offer}
                if last_side and "kappa_side" in p:
                    utilities[choice if trial["side"] == last_side else others[0]] += p["kappa_side"]
                whole, alone = log_density(p, utilities, trial)
                result[index] |= {"log_density": whole, "choice_probability": math.exp(alone)}
                agent.remember(p, choice, offer)
                last_side = trial.get("side")
            if "outcome" in trial:
                received = trial["outcome"] if rule in ("hmm", "hgf") else trial.get("scaled_reward", trial["outcome"])
                result[index]["prediction_error"] = worth(p, received) - expected[choice]
                agent.learn(p, trial, offer)
    return pd.DataFrame.from_dict(result, "index").sort_index()
