"""The tests of one contrast or conjunction, and the files that hold them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.clusters.anatomy import break_down, mean_effects, name_peaks
from bids_prl.clusters.correction import Correction, Noise, PValues, Search, conjunction, p_values_for
from bids_prl.cohort import Cohort
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, map_files, table_files
from bids_prl.exclusions import Exclusion
from bids_prl.glm.group_fit import GroupFit, fit_group
from bids_prl.glm.hypotheses import Family, Hypothesis, cell_means
from bids_prl.glm.sample import Sample
from bids_prl.stages.group_plan import Anatomy
from bids_prl.stages.job import Job
from bids_prl.voxels import Voxels

log = logging.getLogger(__name__)

_WHOLE_BRAIN, _SMALL_VOLUME = "whole brain", "small volume"


@dataclass(frozen=True)
class Tested:
    """What a conjunction needs of its parts."""

    people: list[str]
    voxels: Voxels
    z: np.ndarray
    p_values: dict[str, PValues]


@dataclass
class GroupTests:
    job: Job
    people: Cohort
    anatomy: Anatomy
    parameters: pd.DataFrame
    prefix: str
    stamp: Mapping[str, Any]
    files: Files = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)

    def describe(self, contrast: str, sample: Sample) -> None:
        """The mask, and everyone's mean effect in each region."""
        voxels = sample.voxels
        self.files |= map_files(
            names.contrast_file(self.prefix, contrast, "mask.nii.gz"), np.ones(len(voxels)), voxels, self.stamp
        )
        if self.anatomy.atlases:
            regions = self.anatomy.atlases[0].regions_at(voxels.coordinates()).rename("region")
            table = self._effects(sample, regions).assign(descriptive=False)
            self.files |= table_files(
                names.contrast_file(self.prefix, contrast, "effects.tsv"), table, self.stamp, self._meanings
            )

    def run(self, contrast: str, sample: Sample, family: Family, wanted: bool) -> dict[str, Tested]:
        """If `wanted`, the tests of means are returned for a conjunction."""
        available, effects, variances = sample.by_person(family.weights)
        for person in sorted(set(sample.sessions["participant_id"]) - set(available)):
            self.exclusions.append(
                Exclusion(
                    person, "group", f"{person} from {family.name} of {contrast}", "a session that it needs is missing"
                )
            )

        def fit(test: Hypothesis) -> tuple[list[str], GroupFit | None]:
            people, model = test.model(
                self.people, available, self.job.study.group.variances == "pooled" or variances is not None
            )
            if model is None:
                return people, None
            columns = [available.index(person) for person in people]
            known = None if variances is None else variances[:, columns]
            return people, fit_group(model, effects[:, columns], sample.voxels, known)

        searches, shared = self._searches(sample.voxels), Noise(lambda: fit(cell_means(self.people))[1])
        kept = {}
        for test in family.hypotheses:
            people, fitted = fit(test)
            self._note_absentees(contrast, test, available, people if fitted else None)
            if fitted:
                p_values = {name: p_values_for(fitted, search, shared) for name, search in searches.items()}
                tested = Tested(
                    people, sample.voxels, sample.voxels.unmask(fitted.estimate.z.astype(np.float32)), p_values
                )
                self._write(contrast, test, tested, searches, sample, fitted.estimate.effect)
                if wanted and family.weights is None and test.slope is None and len(test.groups) == 1:
                    kept[test.label] = tested
        return kept

    def conjoin(
        self, name: str, signs: Mapping[str, int], parts: Mapping[str, Mapping[str, Tested]], family: Family
    ) -> None:
        for test in family.hypotheses:
            if all(test.label in parts.get(contrast, {}) for contrast in signs):
                own = [parts[contrast][test.label] for contrast in signs]
                voxels = Voxels(np.all([part.voxels.mask for part in own], axis=0), own[0].voxels.affine)
                z = conjunction([sign * part.z for sign, part in zip(signs.values(), own, strict=True)])
                searches = self._searches(voxels)
                p_values: dict[str, PValues] = {
                    key: partial(_largest_p, [part.p_values[key] for part in own]) for key in searches
                }
                people = sorted(set.intersection(*(set(part.people) for part in own)))
                self._write(name, test, Tested(people, voxels, z, p_values), searches)

    def _searches(self, voxels: Voxels) -> dict[str, Search]:
        job, options = self.job, self.job.study.group
        how = Correction(
            options.correction, options.statistic, options.permutations, options.connectivity, job.seed, job.threads
        )
        searches = {_WHOLE_BRAIN: Search(voxels, options.cluster_z, how)}
        if self.anatomy.small_volume:
            searches[_SMALL_VOLUME] = Search(
                self.anatomy.small_volume.within(voxels), options.small_volume_z or options.cluster_z, how
            )
        return searches

    def _write(
        self,
        contrast: str,
        test: Hypothesis,
        tested: Tested,
        searches: Mapping[str, Search],
        sample: Sample | None = None,
        effect: np.ndarray | None = None,
    ) -> None:
        voxels, atlases = tested.voxels, self.anatomy.atlases
        metadata = {**self.stamp, "Description": test.description, "Participants": tested.people}
        for stat, values in (("z", voxels.take(tested.z)), ("effect", effect)):
            if values is not None:
                self.files |= map_files(
                    names.statmap(self.prefix, contrast, stat, test.label), values, voxels, metadata
                )
        for name, search in searches.items():
            found = search.clusters(tested.z, tested.p_values[name])
            clusters, z = found.significant(self.job.study.group.alpha), search.voxels.take(tested.z)
            desc, about = (
                "smallVolume" if name == _SMALL_VOLUME else None,
                metadata | {"Voxels": len(search.voxels), "ClusterFormingZ": search.z_threshold},
            )
            image = names.statmap(self.prefix, contrast, "z", test.label, "thresholded" + "SmallVolume" * bool(desc))
            self.files |= map_files(image, z * (clusters.numbers > 0), search.voxels, about)
            tables = {"clusters": name_peaks(clusters.table.reset_index(), atlases)}
            if len(clusters.table) and atlases:
                tables["regions"] = break_down(clusters, z, search.voxels, atlases)
            if len(clusters.table) and sample:
                numbers = pd.Series(voxels.take(search.voxels.unmask(clusters.numbers)), name="cluster", dtype="Int64")
                tables["effects"] = self._effects(sample, numbers.mask(numbers == 0)).assign(descriptive=True)
            for suffix, table in tables.items():
                self.files |= table_files(
                    names.table_of_test(self.prefix, contrast, test.label, suffix, desc), table, about, self._meanings
                )
            row: dict[str, Any] = {
                "contrast": contrast,
                "test": test.label,
                "search": name,
                "description": test.description,
            }
            row["slope"] = None if test.slope is None else test.slope.name
            self.rows.append(
                row
                | {
                    "participants": len(tested.people),
                    "clusters": len(clusters.table),
                    "smallest_p_fwe": found.table["p_fwe"].min(),
                }
            )

    def _effects(self, sample: Sample, parts: pd.Series) -> pd.DataFrame:
        groups = self.people.table[["participant_id"]].assign(group=self.people.cells.index[self.people.cell])
        table = mean_effects(sample.sessions.merge(groups), sample.effects, parts)
        return table.merge(
            self.parameters.rename(columns=lambda c: c if c in ("participant_id", "session") else f"fitted_{c}"),
            how="left",
        )

    def _note_absentees(self, contrast: str, test: Hypothesis, available: list[str], people: list[str] | None) -> None:
        item = f"test {test.label} of {contrast}"
        if people is None:
            self.exclusions.append(Exclusion(None, "group", item, "it has too few people, or its terms are confounded"))
            return
        for person in sorted({p for group in test.groups for p in group} & set(available) - set(people)):
            self.exclusions.append(
                Exclusion(
                    person, "group", f"{person} from {item}", "they have no estimate, or are alone in their group"
                )
            )

    @property
    def _meanings(self) -> dict[str, str]:
        atlases = {f"region_{atlas.name}": f"The peak's label in {atlas.source}." for atlas in self.anatomy.atlases}
        return atlases | {f"fitted_{name}": f"The fitted {name}." for name in self.parameters}


def _largest_p(parts: list[PValues], sizes: np.ndarray) -> np.ndarray:
    return np.max([p_values(sizes) for p_values in parts], axis=0)
