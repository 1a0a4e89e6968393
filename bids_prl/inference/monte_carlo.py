"""The null distribution of the largest cluster, from simulated Gaussian fields (as AFNI's 3dClustSim)."""

import numpy as np
from scipy import fft

from bids_prl.glm.voxels import Voxels, blocks
from bids_prl.inference.lattice import Lattice
from bids_prl.inference.smoothness import Autocorrelation
from bids_prl.runtime.threads import parallel_map

_FIELDS_AT_ONCE = 64
_NEGLIGIBLE = 0.01
_WIDEST_MARGIN = 60.0


def simulated_clusters(
    voxels: Voxels,
    autocorrelation: Autocorrelation,
    lattice: Lattice,
    z_threshold: float,
    iterations: int,
    seed: int = 0,
    threads: int = 1,
) -> np.ndarray:
    """The largest extent, of either sign, in each field. Fields have unit variance, and are not rescaled."""
    radii = np.arange(_WIDEST_MARGIN)
    shape, places, distance = voxels.periodic_box(radii[autocorrelation(radii) > _NEGLIGIBLE].max() + 1)
    spectrum = np.maximum(fft.fftn(autocorrelation(distance)).real, 0)
    gain = np.sqrt(spectrum / spectrum.sum()).astype(np.float32).ravel()

    def run(job: tuple[int, np.random.Generator]) -> np.ndarray:
        count, rng = job
        # Drawing noise costs more than the transform. Each shift of one draw meets other frequencies, so is as new.
        noise = rng.standard_normal(4 * len(gain), np.float32).view(np.complex64)
        fields = []
        for shift in rng.choice(len(gain), (count + 1) // 2, replace=len(gain) < count):
            both = fft.fftn((noise[shift : shift + len(gain)] * gain).reshape(shape), overwrite_x=True).ravel()[places]
            fields += [both.real, both.imag]
        z = np.array(fields[:count])
        field, voxel = np.divmod(np.flatnonzero(np.abs(z) > z_threshold), len(voxels))
        return lattice.largest(voxel, z[field, voxel] > 0, field, count)

    counts = [len(range(iterations)[block]) for block in blocks(iterations, _FIELDS_AT_ONCE)]
    jobs = list(zip(counts, np.random.default_rng(seed).spawn(len(counts)), strict=True))
    return np.concatenate(list(parallel_map(run, jobs, threads)))
