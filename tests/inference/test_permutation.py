from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats

from bids_prl.glm.group.fit import fit_group
from bids_prl.glm.group.model import GroupModel
from bids_prl.glm.voxels import Voxels
from bids_prl.inference.clusters import find_clusters
from bids_prl.inference.lattice import Lattice
from bids_prl.inference.permutation import largest_clusters, permutation_p, sign_flips

VOXELS = Voxels(np.random.default_rng(0).random((16, 13, 11)) < 0.9, np.diag([-2.0, 2, 3, 1]))


def smooth_noise(people, seed=0):
    noise = np.random.default_rng(seed).normal(size=(people, *VOXELS.mask.shape))
    return np.column_stack([VOXELS.take(ndimage.gaussian_filter(volume, 1)) for volume in noise])


def plain_sizes(z, threshold, rank=3):
    labelled = (
        ndimage.label(VOXELS.unmask(s * z > threshold), ndimage.generate_binary_structure(3, rank))[0] for s in (1, -1)
    )
    return sorted((size for labels in labelled for size in np.bincount(labels.ravel())[1:]), reverse=True)


@pytest.mark.parametrize(("connectivity", "rank"), [(6, 1), (18, 2), (26, 3)])
def test_clusters_match_scipy_and_keep_signs_apart(connectivity, rank):
    z = np.random.default_rng(1).normal(size=len(VOXELS))
    clusters = find_clusters(z, VOXELS, Lattice(VOXELS, connectivity), 1.3)
    assert list(clusters.table["voxels"]) == plain_sizes(z, 1.3, rank) == list(np.bincount(clusters.numbers)[1:])


def test_the_table_gives_peaks_in_millimetres():
    voxels = Voxels(np.ones((6, 6, 6), bool), VOXELS.affine)
    z = np.zeros((6, 6, 6))
    z[1, 2, 3], z[2, 3, 4], z[5, 5, 0] = -4, -6, 5
    clusters = find_clusters(voxels.take(z), voxels, Lattice(voxels), 3.1)
    assert clusters.table.round(6).to_numpy().tolist() == [
        [-4, 6, 12, -6, 2, 24, -5, 3.8],
        [-10, 10, 0, 5, 1, 12, 5, 1.9],
    ]
    assert (
        np.count_nonzero(replace(clusters, table=clusters.table.assign(p_fwe=[0.01, 0.05])).significant(0.05).numbers)
        == 2
    )
    assert find_clusters(voxels.take(z), voxels, Lattice(voxels), 9).table.empty


def plain_z(design, contrast, group, values):
    """Each set of people is fitted by the book. `values` has shape (voxel, person)."""
    z = np.zeros(len(values))
    sets, which = np.unique(np.isfinite(values), axis=0, return_inverse=True)
    for number, present in enumerate(sets):
        x, y, own = design[present], values[which == number][:, present], group[present]
        inverse = np.linalg.pinv(x)
        weights, maker = contrast @ inverse, np.eye(len(x)) - x @ inverse
        dofs = np.array([np.diag(maker)[own == g].sum() for g in set(group)])
        parts = [(weights[own == g] ** 2).sum() * ((y @ maker)[:, own == g] ** 2).sum(axis=1) for g in set(group)]
        if dofs.min() > 0.5:
            parts = np.transpose(parts) / dofs
            t, dof = y @ weights / np.sqrt(parts.sum(axis=1)), parts.sum(axis=1) ** 2 / (parts**2 / dofs).sum(axis=1)
            z[which == number] = stats.norm.isf(stats.t.sf(t, dof))
    return z


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("covariates", [0, 2])
@pytest.mark.parametrize("groups", [1, 2])
def test_the_null_matches_refitting_every_flip(groups, covariates, messy):
    group, rng = (np.arange(17) < 5) * (groups - 1), np.random.default_rng(2)
    design = np.hstack([np.eye(groups)[group], rng.normal(size=(17, covariates))])
    contrast = np.pad([1.0, -1][:groups], (0, covariates))
    values, flips = (smooth_noise(17) + 0.1) * (1 + 2 * group), np.vstack(list(sign_flips(17, 140, seed=0)))
    weights = rng.uniform(0.1, 1, 17) if messy else np.ones(17)
    if messy:
        values[:900, 8] = values[500:1200, [1, 12]] = values[1500:1600, :4] = np.nan
    fit = fit_group(GroupModel(design, contrast, group), values, VOXELS, weights=weights)

    reduced = np.column_stack([np.ones((17, groups - 1)), design[:, groups:]]) * np.sqrt(weights)[:, None]
    design, residuals = design * np.sqrt(weights)[:, None], values * np.sqrt(weights)
    np.testing.assert_allclose(fit.estimate.z, plain_z(design, contrast, group, residuals), atol=1e-7)
    for row in residuals:
        own = reduced[np.isfinite(row)]
        row[np.isfinite(row)] -= own @ np.linalg.pinv(own) @ row[np.isfinite(row)]
    maps = [plain_z(design, contrast, group, residuals * flip) for flip in flips]
    search = fit, np.arange(len(VOXELS)), Lattice(VOXELS), 2.3
    expected = [max(plain_sizes(z, 2.3), default=0) for z in maps]
    assert list(largest_clusters(*search, sign_flips(17, 140, 0), threads=2)) == expected
    masses = [find_clusters(z, VOXELS, Lattice(VOXELS), 2.3).table["mass"].max() for z in maps[:9]]
    np.testing.assert_allclose(largest_clusters(*search, [flips[:9]], statistic="mass"), masses, rtol=1e-4)


def test_p_counts_ties_and_the_observed_data():
    assert list(permutation_p(np.array([9, 5, 1]), np.array([5, 1, 2, 7]))) == [0.2, 0.6, 1.0]
