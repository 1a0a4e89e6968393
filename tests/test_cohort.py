import numpy as np
import pandas as pd

from bids_prl.behavior.cohort import Cohort


def comparisons(cells):
    table = pd.DataFrame([list(cell) for cell in cells], columns=["group", "drug"]).assign(
        participant_id=range(len(cells))
    )
    return {c.name: c.weights.tolist() for c in Cohort(table, ("group", "drug")).comparisons()}


def test_main_effects_average_and_interactions_subtract():
    found = comparisons(["bq", "ap", "aq", "bp"])
    assert len(found) == 6 + 3
    assert found["a/q - b/p"] == [0, 1, -1, 0]
    assert found["drug (p - q)"] == [0.5, -0.5, 0.5, -0.5]
    assert found["group (a - b) × drug (p - q)"] == [1, -1, -1, 1]


def test_an_empty_cell_removes_only_what_needs_it():
    found = comparisons(["ap", "aq", "bp"])
    assert found["group (a - b)"] == [1, 0, -1]
    assert not any("×" in name for name in found)


def test_covariates_are_standardised_and_categories_centred():
    table = pd.DataFrame({"participant_id": range(4), "age": [20.0, 30, 40, 70], "sex": list("fffm"), "site": "x"})
    columns = Cohort(table, covariates=("age", "sex", "site")).covariate_columns
    assert list(columns) == ["age", "sex=m"]
    np.testing.assert_allclose(columns["age"], (table["age"] - 40) / table["age"].std())
    np.testing.assert_allclose(columns["sex=m"], [-0.25, -0.25, -0.25, 0.75])
