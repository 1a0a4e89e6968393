"""Family-wise p-values for the clusters of a group test, by any of the three methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np

from bids_prl.glm.group.fit import GroupFit
from bids_prl.glm.voxels import Voxels
from bids_prl.inference.clusters import Clusters, find_clusters
from bids_prl.inference.lattice import Connectivity, Lattice
from bids_prl.inference.monte_carlo import simulated_clusters
from bids_prl.inference.permutation import FlipNull, largest_clusters, permutation_p, sign_flips
from bids_prl.inference.random_fields import random_field_p
from bids_prl.inference.smoothness import Autocorrelation, fit_autocorrelation, resel_size, roughness

# The family-wise p of clusters with these extents or masses.
PValues = Callable[[np.ndarray], np.ndarray]

_ROUNDING = 1e-5  # clusters are formed from the map as it is stored, in single precision


@dataclass(frozen=True)
class Correction:
    method: Literal["permutation", "random fields", "monte carlo"] = "permutation"
    statistic: Literal["extent", "mass"] = "extent"
    iterations: int = 5000
    connectivity: Connectivity = 26
    seed: int = 0
    threads: int = 1


@dataclass(frozen=True, eq=False)
class Search:
    """Where clusters are sought, and above which |Z|."""

    voxels: Voxels
    z_threshold: float
    correction: Correction

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(self.voxels, self.correction.connectivity)

    def clusters(self, z: np.ndarray, p_values: PValues, plain_z: np.ndarray | None = None) -> Clusters:
        """Every cluster of a volume, with its p_fwe. Peaks and means are those of `plain_z`, where `z` is corrected."""
        plain = None if plain_z is None else self.voxels.take(plain_z)
        found = find_clusters(self.voxels.take(z), self.voxels, self.lattice, self.z_threshold, plain)
        sizes = self.sizes(found)
        return Clusters(found.table.assign(p_fwe=p_values(sizes) if len(sizes) else np.nan), found.numbers)

    def sizes(self, clusters: Clusters) -> np.ndarray:
        return clusters.table["voxels" if self.correction.statistic == "extent" else "mass"].to_numpy()

    def places(self, voxels: Voxels) -> np.ndarray:
        """Of the searched voxels, among these."""
        return self.voxels.take(voxels.unmask(np.arange(len(voxels))))


@dataclass
class Noise:
    """The spatial noise of one set of maps. All their tests share its simulations."""

    full_fit: Callable[[], GroupFit | None]  # with every group's own mean, where the people allow one
    autocorrelation: Autocorrelation | None = None
    _nulls: dict[Search, np.ndarray] = field(default_factory=dict)

    def null(self, search: Search, otherwise: GroupFit) -> np.ndarray:
        if self.autocorrelation is None:
            fit = self.full_fit() or otherwise
            self.autocorrelation = fit_autocorrelation(fit.residuals, fit.estimate.voxels)
        if search not in self._nulls:
            how = search.correction
            self._nulls[search] = simulated_clusters(
                search.voxels,
                self.autocorrelation,
                search.lattice,
                search.z_threshold,
                how.iterations,
                how.seed,
                how.threads,
            )
        return self._nulls[search]


def p_values_for(fit: GroupFit, search: Search, noise: Noise, flips: Sequence[np.ndarray] | None = None) -> PValues:
    """The result holds on to no data. No null is computed for a map without clusters."""
    how, voxels = search.correction, fit.estimate.voxels
    if np.abs(fit.estimate.z[search.places(voxels)]).max() < search.z_threshold - _ROUNDING:
        return np.ones_like
    if how.method == "random fields":
        field = roughness(resel_size(fit.residuals, voxels), fit.subsets.model.dof)
        return partial(random_field_p, z_threshold=search.z_threshold, voxels=len(search.voxels), roughness=field)
    if how.method == "monte carlo":
        return partial(permutation_p, null=noise.null(search, fit))
    return flip_null(fit, search, flips or list(sign_flips(fit.values.shape[1], how.iterations, how.seed)))


def flip_null(fit: GroupFit, search: Search, flips: Sequence[np.ndarray]) -> FlipNull:
    """`flips` are batches of shape (flip, person)."""
    how, searched = search.correction, search.places(fit.estimate.voxels)
    return FlipNull(
        largest_clusters(fit, searched, search.lattice, search.z_threshold, flips, how.threads, how.statistic)
    )


def conjunction(signed_z: list[np.ndarray]) -> np.ndarray:
    """The smallest |Z| where all maps agree in sign, and 0 elsewhere.

    A cluster of it lies within one of every map, so the largest of the maps' own p-values is valid for it, even where
    all effects but one are real (Nichols et al. 2005).
    """
    return np.maximum(np.min(signed_z, axis=0), 0) + np.minimum(np.max(signed_z, axis=0), 0)
