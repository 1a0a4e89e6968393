import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM, anova_lm
from statsmodels.stats.oneway import anova_oneway

from bids_prl.behavior.anova import compare_cells, summarise_by_cell
from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.demographics import describe_groups


def crossover(people=14):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.ndindex(people, 2, 2), columns=["participant_id", "pill", "patch"])
    table["session"] = np.concatenate([rng.permutation(4) for _ in range(people)])
    table["group"] = np.where(table["participant_id"] < 6, "x", "y")
    table["y"] = rng.normal(size=len(table)) + 2 * rng.normal(size=people)[table["participant_id"]] + table["pill"]
    return table


def test_one_row_a_person_gives_the_ancova():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant_id": range(30), "group": np.repeat(list("abc"), [8, 10, 12])})
    table = table.assign(age=rng.normal(40, 9, 30), y=rng.normal(size=30))
    ours = compare_cells(table, ["y"], Cohort(table, ("group",), covariates=("age",)), variances="pooled").set_index(
        "term"
    )
    peer = ols("y ~ group + age", table).fit()
    np.testing.assert_allclose(ours.loc[["group", "age"], "p"], anova_lm(peer, typ=2)["PR(>F)"][:2])
    assert ours["estimate"]["group (a - b)"] == pytest.approx(-peer.params["group[T.b]"])


def test_a_balanced_crossover_gives_the_repeated_measures_anova():
    table = crossover().query("patch == 0")
    ours = compare_cells(table, ["y"], Cohort(table, within=("pill",))).iloc[0]
    peer = AnovaRM(table, "y", "participant_id", ["pill"]).fit().anova_table.iloc[0]
    assert (ours["F"], ours["df2"], ours["p"]) == pytest.approx(
        (peer["F Value"], peer["Den DF"], peer["Pr > F"]), rel=1e-4
    )


def test_groups_have_their_own_variances_as_in_welchs_tests():
    rng = np.random.default_rng(0)
    group = np.repeat(list("abc"), [8, 10, 22])
    table = pd.DataFrame({"participant_id": range(40), "group": group, "y": rng.normal(0, 1 + 2 * (group == "a"))})
    ours = compare_cells(table, ["y"], Cohort(table, ("group",))).set_index("term")
    samples = [table["y"][group == name] for name in "abc"]
    peer, pair = anova_oneway(samples, use_var="unequal"), stats.ttest_ind(samples[0], samples[2], equal_var=False)
    np.testing.assert_allclose(ours.loc["group", ["F", "df2", "p"]].tolist(), [peer.statistic, peer.df[1], peer.pvalue])
    np.testing.assert_allclose(ours.loc["group (a - c)", ["df2", "p"]].tolist(), [pair.df, pair.pvalue])
    assert ours["p_default"]["group"] == pytest.approx(max(peer.pvalue, stats.f_oneway(*samples).pvalue))


def test_a_covariate_gets_the_standard_error_that_is_robust_to_unequal_variances():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant_id": range(30), "group": np.repeat(list("ab"), [8, 22])})
    table = table.assign(age=rng.normal(40, 9, 30), y=rng.normal(size=30))
    ours = compare_cells(table, ["y"], Cohort(table, ("group",), covariates=("age",)))
    np.testing.assert_allclose(ours["F"], ols("y ~ group + age", table).fit(cov_type="HC2").tvalues[1:] ** 2)


@pytest.mark.parametrize("variances", ["separate", "pooled"])
def test_groups_are_tested_between_people_and_their_interactions_within(variances):
    table = crossover().query("patch == 0")
    ours = compare_cells(table, ["y"], Cohort(table, ("group",), ("pill",)), variances=variances).set_index("term")["p"]
    wide = table.pivot(index=["group", "participant_id"], columns="pill", values="y")
    for term, values in (("group (x - y)", wide[0] + wide[1]), ("group (x - y) × pill (0 - 1)", wide[0] - wide[1])):
        peer = stats.ttest_ind(values["x"], values["y"], equal_var=variances == "pooled")
        assert ours[term] == pytest.approx(peer.pvalue, rel=1e-3)


def test_order_missing_sessions_and_awkward_names():
    table = crossover().drop(index=[3, 20]).rename(columns={"group": "a + b')"})
    table["y"] += 2 * table["session"]
    tests = compare_cells(
        table, ["y"], Cohort(table, ("a + b')",), ("pill", "patch")), table["session"].rename("order")
    )
    assert tests["kind"].value_counts().to_dict() == {"interaction": 4, "main effect": 3, "order": 1}
    assert set(tests["term"][tests["p"] < 0.01]) == {"pill (0 - 1)", "order"}


def test_what_cannot_be_tested_says_why():
    table = pd.DataFrame({"participant_id": list("pqrst"), "group": list("aabbc"), "y": [1, 2, 4, 6, 9], "flat": 3})
    cohort = Cohort(table, ("group",))
    tests = compare_cells(table, ["y", "flat"], cohort)
    assert tests["note"].tolist() == ["without t, alone in a cell", "not tested: it does not vary"]
    assert tests["p"][0] == pytest.approx(stats.ttest_ind([1, 2], [4, 6], equal_var=False).pvalue)
    assert summarise_by_cell(table, ["y"], cohort).fillna(-1).to_numpy().tolist() == [
        ["y", "a", 2, 1.5, 0.5],
        ["y", "b", 2, 5, 1],
        ["y", "c", 1, 9, -1],
    ]


def test_demographics():
    people = pd.DataFrame({"age": [20, 25, 33, np.nan, 41, 60, 52], "sex": list("ffmfmmf")})
    table = describe_groups(people, pd.Series(list("aaaabbb"))).set_index("variable")
    assert table["participants"]["age"].tolist() == [3, 3]
    assert table["p"]["age"].iloc[0] == pytest.approx(
        stats.ttest_ind([20, 25, 33], [41, 60, 52], equal_var=False).pvalue
    )
    assert table["p"]["sex"].iloc[0] == pytest.approx(stats.chi2_contingency([[3, 1], [1, 2]], correction=False).pvalue)
