"""Cluster permutation beside nilearn's, and mixed effects beside reading their inputs. Each gets one core."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.datasets import load_mni152_brain_mask
from nilearn.glm.second_level import non_parametric_inference
from scipy.ndimage import gaussian_filter

from bids_prl.dataset.images import Image
from bids_prl.glm.group.fit import fit_group
from bids_prl.glm.group.model import GroupModel
from bids_prl.glm.voxels import Voxels
from bids_prl.inference.correction import Correction, Noise, Search, p_values_for
from bids_prl.inference.skew import skew_corrected_z
from bids_prl.runtime.threads import single_threaded_blas

PEOPLE = 56
GROUP = np.arange(PEOPLE) % 2
MODELS = {
    "one group": GroupModel(np.ones((PEOPLE, 1)), np.ones(1), 0 * GROUP),
    "two groups": GroupModel(np.eye(2)[GROUP], np.array([1.0, -1]), GROUP),
}


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def read(paths, voxels):
    return np.column_stack([voxels.take(Image(path).first_volume()) for path in paths])


def ours(paths, voxels, model, permutations):
    fit, search = (
        fit_group(model, read(paths, voxels), voxels),
        Search(voxels, 3.1, Correction(iterations=permutations)),
    )
    return search.clusters(voxels.unmask(skew_corrected_z(fit)), p_values_for(fit, search, Noise(lambda: fit)))


def nilearn(paths, mask, model, permutations):
    design = pd.DataFrame(
        {"tested": model.design @ model.contrast} | ({"mean": 1.0} if len(model.contrast) > 1 else {})
    )
    settings = {"n_perm": permutations, "two_sided_test": True, "threshold": 0.002, "random_state": 0}
    return non_parametric_inference(paths, design_matrix=design, second_level_contrast="tested", mask=mask, **settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--permutations", type=int, default=2000)
    permutations = parser.parse_args().permutations
    mask, rng = load_mni152_brain_mask(resolution=2), np.random.default_rng(0)
    voxels = Voxels(mask.get_fdata() > 0, mask.affine)
    with TemporaryDirectory() as folder, single_threaded_blas():
        effects, variances = (
            [Path(folder) / f"{stat}{i}.nii.gz" for i in range(PEOPLE)] for stat in ("effect", "variance")
        )
        for effect_path, variance_path in zip(effects, variances, strict=True):
            field = gaussian_filter(rng.standard_normal(mask.shape, np.float32), 1.5)
            variance = field.var() * rng.lognormal(-0.7, 0.4, mask.shape).astype(np.float32)
            nib.Nifti1Image(field * voxels.mask, mask.affine).to_filename(effect_path)
            nib.Nifti1Image(variance * voxels.mask, mask.affine).to_filename(variance_path)
        print(f"{PEOPLE} maps of {len(voxels)} voxels, from their files. {permutations} permutations. CPU seconds.")
        print(
            "| Test | nilearn | bids_prl | Speed-up | Mixed effects | Reading their inputs |\n|---|---|---|---|---|---|"
        )
        for name, model in MODELS.items():
            peer, seconds = (
                timed(nilearn, effects, mask, model, permutations)[0],
                timed(ours, effects, voxels, model, permutations)[0],
            )
            reading, inputs = timed(lambda: [read(paths, voxels) for paths in (effects, variances)])
            mixed = timed(lambda m, y, v: fit_group(m, y, voxels, v).estimate.z, model, *inputs)[0]
            print(
                f"| {name} | {peer:.0f} | {seconds:.1f} | {peer / seconds:.0f}× | {mixed:.1f} | {reading:.1f} |",
                flush=True,
            )
