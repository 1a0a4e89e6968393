"""Maps on a template."""

from collections.abc import Sequence
from functools import cache

import matplotlib as mpl
import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from nilearn.datasets import load_mni152_template
from nilearn.plotting import plot_stat_map
from scipy.ndimage import map_coordinates

from bids_prl.dataset.atlases import cached_template, is_mni
from bids_prl.report.behavior_figures import strip
from bids_prl.report.page import WIDTH, colour

MOSAIC_Z = (2.3, 6.0)

_SLICES = 7
_PIXEL = 2.0  # mm
_CLUSTERS_SHOWN = 3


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


def cluster_figure(
    thresholded: nib.Nifti1Image,
    threshold: float,
    background: nib.Nifti1Image,
    clusters: pd.DataFrame,
    effects: pd.DataFrame | None,
    parameter: str | None,
) -> Figure:
    """Slices through the largest clusters, and below them each person's effect in those."""
    # Room for a legend or for slanted labels.
    foot = (
        0.85
        if effects is not None and (parameter or len(effects[["group", "condition"]].drop_duplicates()) > 3)
        else 0.3
    )
    largest = clusters[:_CLUSTERS_SHOWN].sort_values("z")  # as the slices are ordered
    height = 1.9 if effects is None else 3.45 + foot
    figure = Figure((WIDTH * 0.85, height))
    one = len(largest) == 1
    display = plot_stat_map(
        thresholded,
        background,
        cut_coords=largest[["x", "y", "z"]].iloc[0].tolist() if one else sorted(set(largest["z"])),
        display_mode="ortho" if one else "z",
        axes=figure.add_axes((0, 1 - 1.85 / height, 0.97, 1.8 / height)),
        threshold=threshold,
        vmax=max(float(clusters["peak_z"].abs().max()), threshold + 2),
        symmetric_cbar=True,
        cmap="RdBu_r",
        black_bg=False,
        draw_cross=False,
        annotate=False,
        resampling_interpolation="nearest",
    )
    display.annotate(size=8)
    if effects is not None:
        margins = {"left": 0.09, "right": 0.98, "bottom": foot / height, "top": 1 - 2.25 / height, "wspace": 0.25}
        panels = figure.subplots(1, max(len(largest), 2), gridspec_kw=margins)
        for axes in panels[len(largest) :]:
            axes.remove()
        for axes, cluster in zip(panels, largest.itertuples(), strict=False):
            _effects(axes, effects[effects["cluster"] == cluster.cluster], parameter)
            axes.set_title(f"cluster {cluster.cluster}, at ({cluster.x:.0f}, {cluster.y:.0f}, {cluster.z:.0f})")
        panels[0].set_ylabel("% signal change")
    return figure


def _effects(axes: mpl.axes.Axes, effects: pd.DataFrame, parameter: str | None) -> None:
    if parameter:
        people = effects.groupby(["group", "participant_id"])[[f"fitted_{parameter}", "effect"]].mean().dropna()
        groups = list(people.groupby("group"))
        marks = [
            axes.plot(*own.to_numpy().T, "os^Dv"[i % 5], color=colour(i), ms=3.5, mew=0, alpha=0.7)[0]
            for i, (_, own) in enumerate(groups)
        ]
        axes.legend(
            marks,
            [name for name, _ in groups],
            fontsize=7,
            ncols=4,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.36),
            handletextpad=0,
            columnspacing=0.6,
        )
        axes.set_xlabel(parameter)
    else:
        varying = [name for name in ("group", "condition") if effects[name].nunique() > 1] or ["group"]
        cells = effects[varying].agg("/".join, axis=1)
        people = effects.groupby([cells.rename("cell"), "participant_id"])["effect"].mean().reset_index()
        strip(axes, people["effect"], people["cell"], sorted(set(cells)))
        axes.tick_params(axis="x", labelsize=7 if len(varying) > 1 else 9)
    axes.axhline(0, color="black", lw=0.5)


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
