"""The tests of one contrast or conjunction. Each test's files are put aside at once, and its data let go."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.behavior.exclusions import Exclusion
from bids_prl.behavior.flags import Flag
from bids_prl.dataset.images import Image, read_mask
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files
from bids_prl.derivatives.output import Output
from bids_prl.glm.group.fit import GroupFit
from bids_prl.glm.group.hypotheses import Family, Hypothesis, cell_means
from bids_prl.glm.group.sample import Sample
from bids_prl.glm.voxels import Voxels
from bids_prl.inference.correction import Correction, Noise, PValues, Search, conjunction, p_values_for
from bids_prl.stages.coverage import coverage_table
from bids_prl.stages.group.files import TEST_COLUMNS, GroupFiles
from bids_prl.stages.job import Job

_WHOLE_BRAIN, _SMALL_VOLUME = "whole brain", "small volume"


@dataclass(frozen=True)
class Tested:
    people: list[str]
    p_values: dict[str, PValues]  # by search


@dataclass
class Findings:
    files: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    coverage: list[pd.DataFrame] = field(default_factory=list)
    resampled: list[str] = field(default_factory=list)
    parts: dict[tuple[str, str], Tested] = field(default_factory=dict)  # of conjunctions, by contrast and test

    def add(self, other: "Findings") -> None:
        self.files += other.files
        self.rows += other.rows
        self.exclusions += other.exclusions
        self.flags += other.flags
        self.coverage += other.coverage
        self.parts |= other.parts


@dataclass(frozen=True)
class GroupTests:
    job: Job
    files: GroupFiles
    stage: Output
    threads: int = 1
    found: Findings = field(default_factory=Findings)

    def describe(self, contrast: str, sample: Sample, counts: np.ndarray) -> None:
        """`counts` is a volume of the people with data."""
        self._stage_files(self.files.of_contrast(contrast, sample, counts))
        people, atlas = sample.sessions["participant_id"].nunique(), next(iter(self.files.anatomy.atlases), None)
        table = coverage_table(counts, sample.voxels, people, atlas)
        table.insert(0, "contrast", contrast)
        self.found.coverage.append(table)

    def run(self, contrast: str, sample: Sample, family: Family, conjoined: bool) -> None:
        options, maps = self.job.study.group, sample.by_person(family.weights)
        available, mixed = maps.names, options.estimator == "mixed"
        for person in sorted(set(sample.sessions["participant_id"]) - set(available)):
            self._leave_out(person, f"{family.name} of {contrast}", "a session that it needs is missing")
        pooled = options.variances == "pooled" or mixed

        def fit(test: Hypothesis) -> tuple[list[str], GroupFit | None]:
            people, model = test.model(self.files.people, available, pooled)
            if model is None:
                return people, None
            return people, maps.fit(people, model, sample.voxels, mixed, options.downweights)

        searches, shared = self._searches(sample.voxels), Noise(lambda: fit(cell_means(self.files.people))[1])

        def run_one(test: Hypothesis) -> None:
            (people, fitted), item = fit(test), f"test {test.label} of {contrast}"
            if fitted is None:
                self._leave_out(None, item, "it has too few people, or its terms are confounded")
                return
            for person in sorted({p for group in test.groups for p in group} & set(available) - set(people)):
                self._leave_out(person, item, "they have no estimate, or are alone in their group")
            tested = Tested(people, {name: p_values_for(fitted, search, shared) for name, search in searches.items()})
            statistics = {"z": fitted.estimate.z.astype(np.float32), "effect": fitted.estimate.effect}
            self._write(contrast, test, tested, statistics, sample.voxels, searches, sample)
            if untested := np.count_nonzero(~fitted.subsets.estimable[fitted.which]):
                self._leave_out(None, f"{untested} voxels in {item}", "too few of its people have data there")
            if conjoined and family.weights is None and test.slope is None and len(test.groups) == 1:
                self.found.parts[contrast, test.label] = tested

        for test in family.hypotheses:
            run_one(test)

    def conjoin(self, name: str, signs: Mapping[str, int], family: Family) -> None:
        root, prefix, parts = self.stage.root, self.files.prefix, self.found.parts
        for test in (t for t in family.hypotheses if all((contrast, t.label) in parts for contrast in signs)):
            own = [parts[contrast, test.label] for contrast in signs]
            masks = [read_mask(root / names.contrast_file(prefix, contrast, "mask.nii.gz")) for contrast in signs]
            voxels = Voxels(np.all([each.mask for each in masks], axis=0), masks[0].affine)
            images = {contrast: Image(root / names.statmap(prefix, contrast, "z", test.label)) for contrast in signs}
            z = conjunction([sign * voxels.take(images[contrast].first_volume()) for contrast, sign in signs.items()])
            searches = self._searches(voxels)
            tested = Tested(
                sorted(set.intersection(*(set(part.people) for part in own))),
                {key: partial(_largest_p, [part.p_values[key] for part in own]) for key in searches},
            )
            self._write(name, test, tested, {"z": z}, voxels, searches)

    def _searches(self, voxels: Voxels) -> dict[str, Search]:
        options, small_volume, seed = self.job.study.group, self.files.anatomy.small_volume, self.job.seed
        how = Correction(
            options.correction, options.statistic, options.permutations, options.connectivity, seed, self.threads
        )
        searches = {_WHOLE_BRAIN: Search(voxels, options.cluster_z, how)}
        if small_volume:
            threshold = options.small_volume_z or options.cluster_z
            searches[_SMALL_VOLUME] = Search(small_volume.within(voxels), threshold, how)
        return searches

    def _write(
        self,
        contrast: str,
        test: Hypothesis,
        tested: Tested,
        maps: Mapping[str, np.ndarray],
        voxels: Voxels,
        searches: Mapping[str, Search],
        sample: Sample | None = None,
    ) -> None:
        about, volume = {"Description": test.description, "Participants": tested.people}, voxels.unmask(maps["z"])
        for stat, values in maps.items():
            self._stage_files(self.files.of_map(contrast, test.label, stat, values, voxels, about))
        for name, search in searches.items():
            found = search.clusters(volume, tested.p_values[name])
            clusters, z = found.significant(self.job.study.group.alpha), search.voxels.take(volume)
            searched = about | {"Voxels": len(search.voxels), "ClusterFormingZ": search.z_threshold}
            self._stage_files(
                self.files.of_clusters(
                    contrast, test.label, name == _SMALL_VOLUME, clusters, z, search.voxels, sample, searched
                )
            )
            slope = None if test.slope is None else test.slope.name
            counts = len(tested.people), len(clusters.table), found.table["p_fwe"].min()
            row = (contrast, test.label, name, test.description, slope, *counts)
            self.found.rows.append(dict(zip(TEST_COLUMNS, row, strict=True)))

    def _stage_files(self, files: Files) -> None:
        self.stage.write(files)
        self.found.files.extend(files)

    def _leave_out(self, person: str | None, item: str, reason: str) -> None:
        self.found.exclusions.append(Exclusion(person, "group", f"{person} from {item}" if person else item, reason))


def _largest_p(parts: list[PValues], sizes: np.ndarray) -> np.ndarray:
    return np.max([p_values(sizes) for p_values in parts], axis=0)
