"""The group level: tests between people, with cluster correction."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from bids_prl.behavior.exclusions import announce
from bids_prl.behavior.flags import Flag, announce_flags
from bids_prl.config.study_file import load_study
from bids_prl.derivatives import names
from bids_prl.derivatives.digests import cohort_digest, digest
from bids_prl.derivatives.fits import CohortFit
from bids_prl.derivatives.formats import Files, json_bytes, table_files
from bids_prl.derivatives.records import GroupRecord
from bids_prl.derivatives.stats_model import stats_model
from bids_prl.errors import listed
from bids_prl.glm.group.hypotheses import Family, families
from bids_prl.runtime.atomic import one_at_a_time
from bids_prl.stages.group.files import TEST_COLUMNS, GroupFiles
from bids_prl.stages.group.maps import GroupMaps
from bids_prl.stages.group.plan import Anatomy, conjunctions_of, tested_parameters
from bids_prl.stages.group.sessions import GroupInputs, SessionMaps, session_table
from bids_prl.stages.group.tests import Findings, GroupTests
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.sweep import withdraw_overview

log = logging.getLogger(__name__)

_REVISION = 2


def run_group(inputs: Inputs, fit: CohortFit, maps: GroupInputs) -> None:
    job, output, cohort, sessions = inputs.job, inputs.job.output, inputs.data.cohort, maps.sessions
    anatomy, prefix = Anatomy.of(job.study, maps.space), names.group_prefix(inputs.task, maps.space)
    settings, name = job.study.group.model_dump(exclude={"atlases", "small_volume"}), names.glm_record(prefix)
    stamp = {"FitHash": fit.record.model_key, "Settings": settings, "Seed": job.seed} | anatomy.metadata
    people = [session.record.key for session in sessions], cohort_digest(cohort), list(map(vars, maps.exclusions))
    key = digest(people, stamp, anatomy.fingerprint, _REVISION)
    with one_at_a_time(output.root / names.lock(name), "the group maps"):
        if output.is_current(name, key):
            log.info("The group maps are up to date.")
        else:
            with output.staging(name) as stage:
                files = GroupFiles(prefix, stamp, anatomy, cohort.by_person(), fit.winner.estimates)
                found = _run_tests(inputs, sessions, GroupTests(job, files, stage))
                staged = {file: stage.root / file for file in found.files}
                overall = _tables(prefix, found, sessions, stamp) | _stats_models(inputs, sessions, maps.space)
                withdraw_overview(output, inputs.task)
                output.publish(name, _record(key, inputs, fit, maps, anatomy, found), {**staged, **overall})
    record = output.record(name, GroupRecord)
    announce([*(record.exclusions if record else ()), *(each for s in sessions for each in s.record.exclusions)])


def _run_tests(inputs: Inputs, sessions: list[SessionMaps], tests: GroupTests) -> Findings:
    job, options = inputs.job, inputs.job.study.group
    planned = families(inputs.data.cohort, tested_parameters(job.study, tests.files.parameters), options.unadjusted)
    conjunctions = conjunctions_of(inputs)
    maps = GroupMaps(job.output, sessions, inputs.data.cohort, options)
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
    for part in ("runs", "diagnostics"):
        rows = [{"participant_id": s.participant_id} | row for s in sessions for row in getattr(s.record, part)]
        files |= table_files(f"{prefix}_{part}.tsv", pd.DataFrame(rows), stamp)
    return files


def _stats_models(inputs: Inputs, sessions: list[SessionMaps], space: str) -> Files:
    study, task, table = inputs.job.study, inputs.task, session_table([maps for maps in sessions if maps.contrasts])
    return {
        names.stats_model(task, space, name): json_bytes(
            stats_model(name, design, study, inputs.data.cohort, table, task, space)
        )
        for name, design in inputs.designs.items()
    }


def _record(
    key: str, inputs: Inputs, fit: CohortFit, maps: GroupInputs, anatomy: Anatomy, found: Findings
) -> GroupRecord:
    study, designs, first = inputs.job.study, inputs.designs, maps.sessions[0].record
    modulated = {name: r for design in designs.values() for name, r in design.regressors.items() if r.modulator}
    fitted = {(row["design"], row["name"]) for s in maps.sessions for row in s.record.diagnostics if not row["empty"]}
    return GroupRecord(
        key=key,
        sessions={names.glm_record(session.prefix): session.record.key for session in maps.sessions},
        model_key=fit.record.model_key,
        cohort_key=cohort_digest(inputs.data.cohort),
        settings=study.group.model_copy(update={"atlases": (), "small_volume": ()}),
        seed=inputs.job.seed,
        **anatomy.metadata,
        first_level=first.settings,
        regressors={name: [r for r in design.regressors if (name, r) in fitted] for name, design in designs.items()},
        uncentred=[name for name, regressor in modulated.items() if not regressor.centre],
        centres={name: r.centre for name, r in modulated.items() if not isinstance(r.centre, bool)},
        our_reading=designs == load_study("zuhlsdorff2023").first_level.designs,
        uses_values=first.model is not None,
        cohort_values=any(column.startswith("cohort_") for column in first.columns),
        conjunctions=conjunctions_of(inputs),
        resampled=found.resampled,
        flags=found.flags,
        exclusions=[*maps.exclusions, *found.exclusions],
    )
