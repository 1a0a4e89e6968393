"""Random fields against FSL, and simulation against AFNI."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from benchmarks.null_clusters import BRAIN, LONG_TAILED, noise
from bids_prl.dataset.images import Image, read_mask
from bids_prl.glm.voxels import Voxels
from bids_prl.inference.clusters import find_clusters
from bids_prl.inference.correction import conjunction
from bids_prl.inference.lattice import Lattice
from bids_prl.inference.monte_carlo import simulated_clusters
from bids_prl.inference.random_fields import random_field_p
from bids_prl.inference.smoothness import Autocorrelation, fit_autocorrelation, resel_size, roughness


def read(path, voxels):
    return np.column_stack([voxels.take(volume) for volume in Image(path).volumes()])


def smoothness_file(path):
    return {name: float(value) for name, value in map(str.split, path.read_text().splitlines()[:3])}


def test_cluster_p_values_match_fsl(reference):
    count = 0
    for path in (reference / "imaging/fsl_grf").glob("*/cluster_*.txt"):
        table, fsl = pd.read_table(path), smoothness_file(path.with_name("smoothness"))
        p = random_field_p(table["Voxels"], 2.3, fsl["VOLUME"], fsl["DLH"], signs=1)
        large = table["P"] > 1e-4
        np.testing.assert_allclose(p[large], table["P"][large], rtol=0.01)
        np.testing.assert_allclose(-np.log10(p[~large]), table["-log10(P)"][~large], atol=0.3, rtol=0)
        count += len(table)
    assert count == 67


def test_smoothness_and_clusters_match_fsl(reference):
    folder = reference / "imaging/fsl_first_level"
    voxels, fsl = read_mask(folder / "mask.nii.gz"), smoothness_file(folder / "stats/smoothness")
    resel = resel_size(read(folder / "stats/res4d.nii.gz", voxels), voxels)
    assert resel == pytest.approx(fsl["RESELS"], rel=1e-5)
    # FSL reads the factor for t maps from a coarse table: 1.0106 here, where the integral gives 1.0136.
    assert roughness(resel, 41) == pytest.approx(fsl["DLH"] * 1.0136 / 1.0106, rel=1e-4)
    for number in (1, 2):
        z = read(folder / f"stats/zstat{number}.nii.gz", voxels)[:, 0].clip(0)
        clusters, table = (
            find_clusters(z, voxels, Lattice(voxels), 2.3),
            pd.read_table(folder / f"cluster_zstat{number}.txt"),
        )
        p = random_field_p(clusters.table["voxels"], 2.3, len(voxels), fsl["DLH"], signs=1)
        assert p[p < 0.05] == pytest.approx(table["P"], rel=0.01)
        np.testing.assert_array_equal(
            clusters.numbers == 1, read(folder / f"cluster_mask_zstat{number}.nii.gz", voxels)[:, 0] > 0
        )


@pytest.mark.parametrize(("p", "z"), [(0.05, 1.96), (0.001, 3.2905)])
@pytest.mark.parametrize(("neighbours", "connectivity"), [(1, 6), (3, 26)])
@pytest.mark.parametrize(
    ("name", "shape"), [("acf", LONG_TAILED), ("fwhm8", Autocorrelation(1, 8 / 2.35482 * 2**0.5, 1))]
)
def test_simulated_cluster_sizes_match_afni(reference, name, shape, neighbours, connectivity, p, z):
    folder = reference / "imaging/afni_clustsim"
    voxels = read_mask(folder / "mask.nii.gz")
    afni = {row[0]: row[2] for row in np.loadtxt(folder / f"{name}.NN{neighbours}_bisided.1D")}[p]
    null = simulated_clusters(voxels, shape, Lattice(voxels, connectivity), z, 3000)
    sizes = np.arange(1, null.max())
    ours = np.interp(-np.log(0.05), [-np.log((null >= size).mean()) for size in sizes], sizes)  # as AFNI, between sizes
    assert ours == pytest.approx(afni, rel=0.1, abs=1.5)


def half_width(shape):
    return brentq(lambda r: shape(np.array(r)) - 0.5, 0, 50)


def test_the_fitted_autocorrelation_matches_afnis(reference):
    folder = reference / "imaging/afni_clustsim"
    image = Image(folder / "noise.nii.gz")
    voxels = Voxels(np.ones(image.shape, bool), image.affine)
    a, b, c, fwhm = np.loadtxt(folder / "noise_3dFWHMx.txt")[1]
    ours, radii = fit_autocorrelation(read(image.path, voxels), voxels), np.arange(30.0)
    assert 2 * half_width(ours) == pytest.approx(fwhm, rel=0.03)
    np.testing.assert_allclose(ours(radii), Autocorrelation(a, b, c)(radii), atol=0.02)


def test_a_planted_autocorrelation_is_recovered():
    radii = np.arange(30.0)
    fitted = fit_autocorrelation(noise(60, np.random.default_rng(0)), BRAIN)
    np.testing.assert_allclose(fitted(radii), LONG_TAILED(radii), atol=0.015)


def test_a_conjunction_needs_every_sign_to_agree():
    assert conjunction([np.array([4, -4, 4, 0]), np.array([5, -3, -6, 9])]).tolist() == [4, -3, 0, 0]
