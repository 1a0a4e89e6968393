"""The group level: tests between people, with cluster correction."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from bids_prl import __version__
from bids_prl.behavior.exclusions import Exclusion, announce, exclusion_table
from bids_prl.behavior.flags import Flag, announce_flags
from bids_prl.config.study_file import load_study
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import Files, digest, json_bytes, table_files, tsv_text
from bids_prl.derivatives.stats_model import stats_model
from bids_prl.errors import listed
from bids_prl.glm.group.hypotheses import Family, families
from bids_prl.runtime.atomic import one_at_a_time
from bids_prl.stages.group.files import TEST_COLUMNS, GroupFiles
from bids_prl.stages.group.maps import GroupMaps
from bids_prl.stages.group.plan import Anatomy, conjunctions_of, tested_parameters
from bids_prl.stages.group.sessions import SessionMaps, find_session_maps, session_table
from bids_prl.stages.group.tests import Findings, GroupTests
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)


def run_group(inputs: Inputs, fit: StoredFit, space: str | None) -> None:
    """Without a `space`, the maps that exist decide it."""
    job, output, cohort = inputs.job, inputs.job.output, inputs.cohort
    space, sessions, exclusions = find_session_maps(inputs, fit, space)
    anatomy, prefix = Anatomy.of(job.study, space), names.group_prefix(inputs.task, space)
    settings, record = job.study.group.model_dump(exclude={"atlases", "small_volume"}), names.glm_record(prefix)
    design = [tsv_text(cohort.table), cohort.between, cohort.within, settings, anatomy.fingerprint, anatomy.metadata]
    key = digest([maps.record["Key"] for maps in sessions], design, job.seed, __version__)
    fit_hash = {"FitHash": fit.details["FitHash"]}
    stamp = fit_hash | {"SettingsHash": inputs.settings_hash, "Settings": settings, "Seed": job.seed} | anatomy.metadata
    output.prepare({}, raw=job.bids_dir)
    with one_at_a_time(output.root / names.lock(record), "the group maps"):
        if output.is_current(record, key):
            log.info("The group maps are up to date.")
        else:
            with output.staging(record) as stage:
                files = GroupFiles(prefix, stamp, anatomy, cohort.by_person(), fit.estimates(fit.details["Model"]))
                found = _run_tests(inputs, sessions, GroupTests(job, files, stage))
                staged = {name: stage.root / name for name in found.files}
                overall = _tables(prefix, found, sessions, stamp) | _stats_models(inputs, sessions, space)
                output.publish(record, key, {**staged, **overall}, stamp | _provenance(inputs, fit, sessions, found))
    exclusions += [Exclusion(**exclusion) for exclusion in (output.record(record) or {})["Exclusions"]]
    announce(exclusions)
    table = exclusion_table([*(Exclusion(**exclusion) for exclusion in fit.details["Exclusions"]), *exclusions])
    output.write(table_files(names.cohort_table(inputs.task, "exclusions"), table, fit_hash))


def _run_tests(inputs: Inputs, sessions: list[SessionMaps], tests: GroupTests) -> Findings:
    job, options = inputs.job, inputs.job.study.group
    planned = families(inputs.cohort, tested_parameters(job.study, tests.files.parameters), options.unadjusted)
    conjunctions = conjunctions_of(inputs)
    maps = GroupMaps(job.output, sessions, inputs.cohort, options)
    task = partial(_test_contrast, tests, maps, planned, {part for parts in conjunctions.values() for part in parts})
    total = Findings(resampled=maps.resampled)
    if total.resampled:
        log.warning("The maps of %s are on another grid, and are resampled to the others'.", listed(total.resampled))
    for found in job.workers.map(task, maps.contrasts, "Group tests", maps.memory):
        total.add(found)
    total.flags = _worst_of_each(total.flags)
    announce_flags(total.flags)
    for name, signs in conjunctions.items():
        replace(tests, found=total).conjoin(name, signs, planned[0])
    few = {row["test"] for row in total.rows if 2.0 ** (1 - row["participants"]) >= options.alpha}
    if few and options.correction == "permutation":
        log.warning("Too few people for any cluster to reach significance in: %s", listed(sorted(few)))
    return total


def _test_contrast(
    tests: GroupTests, maps: GroupMaps, planned: list[Family], conjoined: set[str], contrast: str, threads: int
) -> Findings:
    read = maps.read(contrast, threads)
    tests = replace(tests, threads=threads, found=Findings(exclusions=read.exclusions, flags=read.flags))
    tests.describe(contrast, read.sample, read.counts)
    for family in planned:
        tests.run(contrast, read.sample, family, contrast in conjoined)
    return tests.found


def _worst_of_each(flags: list[Flag]) -> list[Flag]:
    """What is wrong with a person's images shows in most contrasts, and is listed once."""
    return list({(flag.participant_id, flag.flag): flag for flag in sorted(flags, key=lambda f: f.value)}.values())


def _tables(prefix: str, found: Findings, sessions: list[SessionMaps], stamp: Mapping[str, Any]) -> Files:
    files = table_files(f"{prefix}_tests.tsv", pd.DataFrame(found.rows, columns=TEST_COLUMNS), stamp)
    files |= table_files(f"{prefix}_coverage.tsv", pd.concat(found.coverage), stamp)
    for part in ("Runs", "Diagnostics"):
        rows = [{"participant_id": maps.participant_id} | row for maps in sessions for row in maps.record[part]]
        files |= table_files(f"{prefix}_{part.lower()}.tsv", pd.DataFrame(rows), stamp)
    return files


def _stats_models(inputs: Inputs, sessions: list[SessionMaps], space: str) -> Files:
    study, task, table = inputs.job.study, inputs.task, session_table([maps for maps in sessions if maps.contrasts])
    return {
        names.stats_model(task, space, name): json_bytes(
            stats_model(name, design, study, inputs.cohort, table, task, space)
        )
        for name, design in inputs.designs.items()
    }


def _provenance(inputs: Inputs, fit: StoredFit, sessions: list[SessionMaps], found: Findings) -> dict[str, Any]:
    """What the methods text needs, should the study description change later."""
    study, designs = inputs.job.study, inputs.designs
    regressors = [pair for design in designs.values() for pair in design.regressors.items()]
    used = {column for _, regressor in regressors for column in [*regressor.columns, *regressor.where]}
    fitted = {
        (row["design"], row["name"]) for maps in sessions for row in maps.record["Diagnostics"] if not row["empty"]
    }
    return {
        "FirstLevel": sessions[0].record["Settings"],
        "Regressors": {name: [r for r in design.regressors if (name, r) in fitted] for name, design in designs.items()},
        "Uncentred": [name for name, regressor in regressors if regressor.modulator and not regressor.centre],
        "OurReading": designs == load_study("zuhlsdorff2023").first_level.designs,
        "UsesValues": bool(used & set(fit.details["Values"])),
        "CohortValues": study.first_level.values == "cohort" and study.fit.pooling != "none",
        "Conjunctions": conjunctions_of(inputs),
        "Centres": {name: r.centre for name, r in regressors if r.modulator and not isinstance(r.centre, bool)},
        "Resampled": found.resampled,
        "Flags": list(map(vars, found.flags)),
        "Sessions": {names.glm_record(maps.prefix): maps.record["Key"] for maps in sessions},
        "Exclusions": list(map(vars, found.exclusions)),
    }
