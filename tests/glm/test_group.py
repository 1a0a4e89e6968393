import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.second_level import SecondLevelModel
from scipy import stats

from bids_prl.cohort import Cohort
from bids_prl.glm.hypotheses import hypotheses
from bids_prl.voxels import Voxels

VOXELS = Voxels(np.ones((5, 4, 3), bool), np.eye(4))


def cohort_of(groups, **covariates):
    table = pd.DataFrame({"participant_id": [f"sub-{i}" for i in range(len(groups))], "group": groups, **covariates})
    return Cohort(table, ("group",), covariates=tuple(covariates))


def fit(cohort, label, values):
    everyone = list(cohort.table["participant_id"])
    people, model = next(test for test in hypotheses(cohort) if test.label == label).model(cohort, everyone)
    return model and model.fit(values[:, [everyone.index(person) for person in people]], VOXELS)


def test_two_groups_are_compared_by_welchs_test():
    groups = np.repeat(["HC", "GD", "CUD"], [15, 6, 9])
    values = np.random.default_rng(0).normal(size=(len(VOXELS), 30)) * np.where(groups == "GD", 3, 1)
    estimate = fit(cohort_of(groups), "GDMinusHC", values)
    welch = stats.ttest_ind(values[:, groups == "GD"], values[:, groups == "HC"], axis=1, equal_var=False)
    np.testing.assert_allclose(estimate.t, welch.statistic)
    np.testing.assert_allclose(2 * stats.norm.sf(np.abs(estimate.z)), welch.pvalue)


@pytest.mark.filterwarnings("ignore:.*mask.*")
def test_the_mean_with_a_covariate_matches_nilearn():
    rng = np.random.default_rng(1)
    age, values = rng.uniform(20, 60, 14), rng.normal(0.5, 1, (len(VOXELS), 14))
    images = [nib.Nifti1Image(VOXELS.unmask(person), VOXELS.affine) for person in values.T]
    peer = SecondLevelModel(mask_img=nib.Nifti1Image(VOXELS.mask.astype(np.uint8), VOXELS.affine))
    peer.fit(images, design_matrix=pd.DataFrame({"mean": 1.0, "age": age - age.mean()}))
    ours = fit(cohort_of(["a", "b"] * 7, age=age), "mean", values)
    np.testing.assert_allclose(ours.z, VOXELS.take(peer.compute_contrast("mean").get_fdata()), atol=1e-6)


def test_a_group_of_one_or_a_confounded_covariate_gives_no_test():
    values = np.ones((len(VOXELS), 6))
    assert fit(cohort_of(list("aaaaab")), "aMinusb", values) is None
    assert fit(cohort_of(list("aaabbb"), site=list("xxxyyy")), "aMinusb", values) is None


@pytest.mark.parametrize(
    ("groups", "labels"),
    [
        (["HC", "GD"], ["GD", "HC", "GDMinusHC"]),
        (["0", "1"], ["group0", "group1", "group0Minusgroup1"]),
        (["A+", "A-"], ["group1A", "group2A", "group1AMinusgroup2A"]),
        (["mean", "b/../c"], ["group1bc", "group2mean", "group1bcMinusgroup2mean"]),
    ],
)
def test_labels_are_safe_and_distinct(groups, labels):
    assert [test.label for test in hypotheses(cohort_of(groups))] == ["mean", *labels]
