"""A hierarchical model: parameter = link(cell mean + covariates + sd * z)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bids_prl.behavior.cohort import Cohort, Variances
from bids_prl.fitting.hierarchy import density
from bids_prl.fitting.hierarchy.native import NativeDensity
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.priors import link_of_prior_mean, log_normaliser
from bids_prl.learners import Learner

Scale = Literal["link", "natural"]

_FAMILIES = {"beta": density.BETA, "gamma": density.GAMMA, "normal": density.NORMAL}


@dataclass(frozen=True)
class Hierarchy:
    """The cohort's rows are the likelihood's units. With `within` factors, sessions form a level below people."""

    likelihood: Likelihood
    cohort: Cohort
    scale: Scale = "link"
    variances: Variances = "separate"

    @property
    def learner(self) -> Learner:
        return self.likelihood.learner

    @property
    def levels(self) -> int:
        return 2 if self.cohort.within else 1

    @cached_property
    def groups(self) -> Cohort:
        """Its cells have standard deviations of their own."""
        return self.cohort.variance_groups(self.variances)

    @property
    def sd_rows(self) -> slice:
        """Of a point: the people's in each group, and then their sessions'."""
        return slice(self.cohort.design.shape[1], self.population_rows)

    @property
    def population_rows(self) -> int:
        return self.cohort.design.shape[1] + self.levels * len(self.groups.cells)

    @property
    def shape(self) -> tuple[int, int]:
        """Of a point."""
        rows = self.population_rows + len(self.terms.person_design) + len(self.terms.session_design)
        return rows, len(self.learner.parameters)

    @cached_property
    def terms(self) -> density.Terms:
        """In the non-centred form."""
        design, person = self.cohort.design, self.cohort.person
        person_design = np.array([design[person == i].mean(axis=0) for i in range(person.max() + 1)])
        parameters, group, groups = self.learner.parameters, self.groups.cell, len(self.groups.cells)
        by_level = [group[np.unique(person, return_index=True)[1]], groups + group]
        return density.Terms(
            cells=len(self.cohort.cells),
            clipped=self.scale == "natural",
            person_design=person_design,
            session_design=(design - person_design[person])[: len(design) if self.levels == 2 else 0],
            person=person.copy(),
            family=np.array([_FAMILIES[parameter.family] for parameter in parameters]),
            prior=np.array([[*p.prior, log_normaliser(p), p.spread] for p in parameters], float),
            centring=np.zeros((self.levels * groups, len(parameters))),
            which_sd=np.concatenate(by_level[: self.levels]),
        )

    def log_density(self, centring: np.ndarray) -> NativeDensity:
        return NativeDensity(self.likelihood, self.terms._replace(centring=centring))

    def effects(self, points: np.ndarray, centring: np.ndarray) -> np.ndarray:
        """People's and then sessions' values on the scale on which they vary, for points of shape (..., *shape)."""
        terms = self.terms._replace(centring=centring)
        effects = np.array([density.expand(point, terms)[0] for point in points.reshape(-1, *self.shape)])
        return effects.reshape(*points.shape[:-2], *effects.shape[1:])

    def to_natural(self, effects: np.ndarray) -> np.ndarray:
        """For any shape that ends in parameters."""
        flat = np.ascontiguousarray(effects, float).reshape(-1, effects.shape[-1])
        return density.to_natural(flat, self.terms)[0].reshape(effects.shape)

    def cell_means(self, population: np.ndarray) -> np.ndarray:
        """On the natural scale, for population rows of shape (..., row, parameter)."""
        return Hierarchy(self.likelihood, self.cohort).to_natural(population[..., : self.terms.cells, :])

    def natural_population(self, population: np.ndarray) -> np.ndarray:
        """The same rows with cell means on the natural scale, and standard deviations in place of their logs."""
        natural = population.copy()
        natural[..., : self.terms.cells, :] = self.cell_means(population)
        natural[..., self.sd_rows, :] = np.exp(population[..., self.sd_rows, :])
        return natural

    def starting_point(self, centring: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A point scattered about the prior means, with everyone near the centre of their cell."""
        cells, rows = self.terms.cells, self.population_rows
        spread = self.terms.prior[:, 3]
        point = np.zeros(self.shape)
        point[:cells] = [link_of_prior_mean(parameter) for parameter in self.learner.parameters]
        point[:cells] += rng.uniform(-0.5, 0.5, point[:cells].shape) * np.minimum(spread, 1)
        point[self.sd_rows] = np.log(spread * rng.uniform(0.2, 0.8, centring.shape))
        point[rows:] = centring[self.terms.which_sd] * self.effects(point, self.terms.centring)
        point[rows:] += rng.normal(0, 0.01, point[rows:].shape)  # nutpie refuses a start where any slope is zero
        return point
