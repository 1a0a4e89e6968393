"""A template, and strips of slices through a person's maps on it."""

from collections.abc import Sequence
from functools import cache

import matplotlib as mpl
import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nilearn.datasets import load_mni152_template
from scipy.ndimage import map_coordinates

from bids_prl.dataset.atlases import cached_template, is_mni

MOSAIC_Z = (2.3, 6.0)
_SLICES = 7
_PIXEL = 2.0  # mm


@cache
def template(space: str) -> nib.Nifti1Image | None:
    """TemplateFlow's, if it is cached. nilearn's own MNI152 serves for any of those."""
    if path := cached_template(space):
        image = nib.Nifti1Image.from_filename(path)
    elif is_mni(space):
        image = load_mni152_template(resolution=1)
    else:
        return None
    step = max(1, round(_PIXEL / min(image.header.get_zooms())))
    coarse = image.slicer[::step, ::step, ::step]
    return nib.Nifti1Image(coarse.get_fdata(dtype=np.float32), coarse.affine)


def mosaics(maps: Sequence[nib.Nifti1Image], background: nib.Nifti1Image | None) -> tuple[list[np.ndarray], list[int]]:
    """RGB strips of axial slices through Z maps of one grid, left on the left, and the slices' heights in mm."""
    covered = np.asarray(maps[0].dataobj) != 0
    places = apply_affine(maps[0].affine, np.argwhere(covered))
    low, high = places.min(axis=0) - 6, places.max(axis=0) + 6
    heights = np.linspace(low[2], high[2], _SLICES + 4)[3:-1].round()
    y, z, x = np.meshgrid(
        np.arange(high[1], low[1], -_PIXEL), heights, np.arange(low[0], high[0], _PIXEL), indexing="ij"
    )
    points = np.stack([x, y, z], axis=-1).reshape(len(y), -1, 3)

    def sample(data: np.ndarray, affine: np.ndarray, order: int) -> np.ndarray:
        indices = np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0)
        return map_coordinates(data.astype(np.float32, copy=False), indices, order=order, mode="grid-constant")

    grey = (
        sample(covered, maps[0].affine, 0) / 2
        if background is None
        else sample(np.asarray(background.dataobj), background.affine, 1)
    )
    grey = np.where(grey > 0.05 * grey.max(), 0.35 + 0.55 * grey / grey.max(), 1)
    strips = []
    for image in maps:
        values = sample(np.asarray(image.dataobj), image.affine, 0)
        colours = mpl.colormaps["RdBu_r"](0.5 + values / MOSAIC_Z[1] / 2)[..., :3]
        strips.append(np.where(np.abs(values[..., None]) > MOSAIC_Z[0], colours, grey[..., None]))
    return strips, heights.astype(int).tolist()
