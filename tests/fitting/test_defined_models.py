"""Models from [fit.define], and the newer shipped ones, through the Python API."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bids_prl import Schedule, UserError, fit, simulate
from bids_prl.behavior.choices import encode_choices
from bids_prl.config.study_file import load_study
from bids_prl.fitting.trialwise import trialwise_values
from bids_prl.learners import LEARNERS, Learner, Parameter
from tests.plain_parts import follow

REVERSALS = Schedule(60, after_correct=(6, 9))


@pytest.fixture(scope="module")
def data():
    trials = simulate("delta", {"alpha": [0.3, 0.5, 0.4], "beta": 5}, schedule=REVERSALS)
    return trials.iloc[:, :6].assign(kind=np.where(trials.index % 60 < 30, "calm", "wild"), one="all")


def test_the_hgf_follows_pyhgf():
    """scripts/pyhgf_reference.py wrote the table."""
    for omegas, theirs in pd.read_table(Path(__file__).with_name("pyhgf.tsv")).groupby(["omega2", "omega3"]):
        first = np.arange(len(theirs)) % 3 > 0
        trials = pd.DataFrame({"participant_id": 1, "choice": 1 - first, "outcome": theirs["paid"] == first})
        ours = trialwise_values(LEARNERS["hgf"], encode_choices(trials), np.array([[[*omegas, 1]]]))
        ours["expected"] = ours["chosen_value"].where(first, ours["unchosen_value"])
        ours["weighted_error"] *= 2 * first - 1
        np.testing.assert_allclose(ours[theirs.columns[3:]], theirs.iloc[:, 3:], atol=1e-9)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"terms": "sensitivity"}, "beta, rho_rew and rho_pun make up for each other exactly. Hold one"),
        ({"terms": ["counterfactual", "start"], "fixed": {"counterfactual": 1}}, "no response depends on start"),
        ({"rule": "hmm", "terms": "stimulus"}, "threshold.* and kappa_stim make up for each other"),
        ({"rule": "hgf", "terms": "dual"}, r"\[fit.define.mine\]: the term dual needs a learning rate"),
        ({"rule": "kalmann"}, "Did you mean kalman"),
        ({"rule": "dual", "terms": "decay"}, "dual is a whole model"),
        ({"terms": "decai"}, "Did you mean decay"),
        ({"terms": ["decay", "decay"]}, "twice"),
        ({"terms": "dual", "fixed": {"alpha": 0.5}}, "no parameter alpha"),
        ({"fixed": {"alpha": 2}}, "alpha lies from 0 to 1"),
        ({"fixed": {"alpha": 0.5, "beta": 2}}, "at least one parameter"),
        ({"by": {"alpha": "one"}}, "2 to 8 levels, and one has 1"),
        ({"by": {"alpha": "kynd"}}, "kynd"),
        ({"by": {"beta": "outcome"}}, "not known before the choice"),
        ({"by": {"beta": "kind"}, "fixed": {"beta": 1}}, "both in `fixed` and in `by`"),
        ({"terms": "go"}, "called go"),
        ({"observation": "diffusion"}, "needs response times"),
    ],
)
def test_a_model_that_cannot_work_is_refused_with_the_reason(data, definition, message):
    with pytest.raises(UserError, match=message):
        fit(data, "mine", define={"mine": definition}, progress=False)


def test_levels_are_text_and_never_code(data):
    odd = data.assign(kind=data["kind"].map({"calm": "平静", "wild": "x'); import os #"}))
    options = {"define": {"mine": {"by": {"alpha": "kind"}}}, "pooling": "none", "progress": False}
    plain, other = (fit(each, "mine", priors={"alpha": {"beta": [2, 2]}}, **options) for each in (data, odd))
    assert plain.learner.parameter_names == ["alpha_calm", "alpha_wild", "beta"]
    assert [each.prior for each in other.learner.parameters[:2]] == [(2, 2)] * 2
    estimates = (each.parameters["mean"].to_numpy().reshape(3, 3) for each in (plain, other))
    np.testing.assert_allclose(next(estimates), next(estimates)[:, [1, 0, 2]], rtol=1e-3)


def test_a_learner_reads_its_own_inputs(data):
    def utilities(p, state, trial):
        return [p.beta * trial.stake * q for q in state.q]

    delta = LEARNERS["delta"]
    own = Learner(
        "staked", [delta.parameters[0], Parameter("beta", "gamma", (1, 0.01))], delta.initial, utilities, delta.update
    )
    options = {"pooling": "none", "objective": "ml", "progress": False}
    with pytest.raises(UserError, match=r"reads trial\.stake.*`inputs`"):
        fit(data, own, **options)
    doubled = fit(data.assign(stake=2), own, events={"inputs": "stake"}, **options).parameters["mean"]
    np.testing.assert_allclose(doubled * ([1, 2] * 3), fit(data, "delta", **options).parameters["mean"], rtol=1e-3)


def test_a_scripted_task_is_played_as_it_is_later_read():
    """The simulator, the reader and a plain version agree on every value."""
    rng, count = np.random.default_rng(0), 60
    offered = np.array([rng.permutation([1, 1, np.nan]) for _ in range(count)])
    task = pd.DataFrame(offered * rng.normal([10, 20, 30], 8, (count, 3)), columns=["reward_A", "reward_B", "reward_C"])
    task = task.assign(feedback=rng.random(count) < 0.8, shows_forgone=rng.random(count) < 0.5, block="calm")
    task["forced"] = pd.Series("A", task.index).where(task["reward_A"].notna() & (rng.random(count) < 0.3))
    truth = {"alpha": 0.4, "beta": 4, "kappa_stim": 0.5, "decay": 0.2}
    played = simulate({"terms": ["stimulus", "decay"]}, truth, schedule=task)
    assert (played["choice"][played["forced"] == 1] == "A").all()
    low, high = np.sort(task.iloc[:, :3].to_numpy().ravel())[[1, 2 * count - 2]]
    trials = played.iloc[:, :4].assign(
        block="calm",
        offered_options=played["offered"],
        trial_type=np.where(played["forced"], "forced", "free"),
        **{f"scaled_{name}": (played[name] - low) / (high - low) for name in ("reward", "forgone")},
    )
    plain = follow("delta", {"sub-001": truth}, trials)
    np.testing.assert_allclose(
        played[["chosen_value", "prediction_error"]], plain[["chosen_value", "prediction_error"]], atol=1e-12
    )


def test_value_shaping_gives_the_estimates_of_najar_and_others(reference):
    """They fitted each demonstrator's blocks together with the private ones."""
    folder, learner = (
        reference / "behaviour/najar2020",
        runpy.run_path(str(Path(__file__).parents[2] / "docs/imitation.py"))["LEARNER"],
    )
    data = pd.concat(
        pd.read_table(path).assign(participant_id=int(path.name[4:6])) for path in sorted(folder.rglob("*_beh.tsv"))
    )
    theirs = pd.concat(map(pd.read_csv, folder.glob("sourcedata/*.csv"))).replace(
        {"alpha_p": "alpha", "alpha_i": "imitation"}
    )
    events = load_study("najar2020").events.model_dump(exclude_unset=True)
    for skill, other in (("skilled", "unskilled.dem"), ("unskilled", "skilled.dem")):
        ours = fit(
            data[data["condition.demskill"] != other].rename(columns={"session": "run"}),
            learner,
            events=events,
            pooling="none",
            progress=False,
        ).parameters
        both = ours.merge(
            theirs[theirs["group"] == skill], left_on=["participant_id", "parameter"], right_on=["id", "param"]
        )
        assert len(both) == 48
        np.testing.assert_allclose(both["mean"], both["param_estimate"], atol=1e-3)
