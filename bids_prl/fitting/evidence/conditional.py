"""Each person's effects given the population's parameters, as a Gaussian. Both evidence estimators rest on it.

A person's block holds the effects of all their sessions, padded to the largest number of sessions. It is expressed in
scores z that are standard normal under the prior, which stays well conditioned as an sd goes to zero.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_prl.fitting.hierarchy import density
from bids_prl.fitting.hierarchy.posterior import Posterior, thinned

_DRAWS = 1000


@dataclass(frozen=True)
class Conditional:
    log_prior: np.ndarray  # (row of the population,)
    centre: np.ndarray  # (person, block): effects = centre + prior_root @ z
    prior_root: np.ndarray  # (person, block, block)
    mean: np.ndarray  # (person, block), of z
    precision_root: np.ndarray  # (person, block, block), lower triangular

    @property
    def log_root_determinant(self) -> np.ndarray:
        return np.log(np.diagonal(self.precision_root, axis1=1, axis2=2)).sum(axis=1)

    def scores(self, standard: np.ndarray) -> np.ndarray:
        """z from standard normal draws. Both have shape (person, draw, block)."""
        return self.mean[:, None] + standard @ np.linalg.inv(self.precision_root)

    def standardise(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.mean[:, None]) @ self.precision_root


class PersonBlocks:
    def __init__(self, posterior: Posterior) -> None:
        self.model = posterior.model
        self.person = self.model.cohort.person
        self.slot = pd.Series(self.person).groupby(self.person).cumcount().to_numpy()
        self.people, self.slots, self.width = self.person.max() + 1, self.slot.max() + 1, self.model.shape[1]
        curvature, pull = _quadratic_likelihoods(posterior)
        spread_out = np.zeros((self.people, self.slots, self.width, self.slots, self.width))
        spread_out[self.person, self.slot, :, self.slot, :] = curvature
        self.size = self.slots * self.width
        self._curvature = spread_out.reshape(self.people, self.size, self.size)
        self._pull = self.to_blocks(pull)
        self._same_parameter = np.tile(np.eye(self.width), (self.slots, self.slots))

    def to_blocks(self, by_unit: np.ndarray) -> np.ndarray:
        blocks = np.zeros((self.people, self.slots, self.width))
        blocks[self.person, self.slot] = by_unit
        return blocks.reshape(self.people, -1)

    def given(self, population: np.ndarray) -> Conditional:
        terms = self.model.terms
        centre = self.to_blocks(self.model.cohort.design @ density.coefficients_of(population, terms)[0])
        # Proposals have long tails. Beyond these bounds the prior makes a draw's weight vanish anyway.
        variances = np.exp(2 * population[self.model.sd_rows].clip(-100, np.log(50 * terms.prior[:, 3])))
        by_level = np.tile(variances, self.slots).reshape(self.model.levels, -1, self.size, 1)
        covariance = self._same_parameter * by_level[0]
        if self.model.levels == 2:
            covariance += np.eye(self.size) * (by_level[1] + 1e-12 * by_level[0])
        root = np.linalg.cholesky(covariance)[terms.which_sd[: self.people]]
        precision = np.eye(self.size) + root.mT @ self._curvature @ root
        pull = root.mT @ (self._pull[..., None] - self._curvature @ centre[..., None])
        return Conditional(
            log_prior=density.population_prior(population, terms, np.zeros(population.shape)),
            centre=centre,
            prior_root=root,
            mean=np.linalg.solve(precision, pull)[..., 0],
            precision_root=np.linalg.cholesky(precision),
        )

    def log_likelihood(self, conditional: Conditional, scores: np.ndarray) -> np.ndarray:
        """Shape (person, draw), for scores of shape (person, draw, block)."""
        effects = conditional.centre[:, None] + scores @ conditional.prior_root.mT
        by_unit = effects.reshape(self.people, -1, self.slots, self.width)[self.person, :, self.slot]
        by_slot = np.zeros((self.people, self.slots, scores.shape[1]))
        by_slot[self.person, self.slot] = self.model.likelihood(self.model.to_natural(by_unit.swapaxes(0, 1))).T
        return np.nan_to_num(by_slot.sum(axis=1), nan=-np.inf)  # equations may overflow at absurd parameters


def _quadratic_likelihoods(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's log likelihood as pull @ x - x @ curvature @ x / 2, by regressing its gradient on x.

    That averages the curvature over the posterior, and is not confounded with the prior's as a covariance would be.
    """
    model = posterior.model
    effects = thinned(posterior.effects, _DRAWS)
    natural = [density.to_natural(draw, model.terms) for draw in effects]
    gradients = np.array([model.likelihood.with_gradient(values)[1] * slopes for values, slopes in natural])
    centred = (effects - effects.mean(axis=0)).swapaxes(0, 1)
    hessian = np.linalg.solve(centred.mT @ centred, centred.mT @ gradients.swapaxes(0, 1))
    eigenvalues, axes = np.linalg.eigh(-(hessian + hessian.mT) / 2)
    curvature = axes * np.maximum(eigenvalues, 0)[:, None] @ axes.mT
    return curvature, gradients.mean(axis=0) + (curvature @ effects.mean(axis=0)[..., None])[..., 0]
