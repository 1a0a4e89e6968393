"""The group level: tests between people, with cluster correction."""

import logging
from typing import Any

import pandas as pd

from bids_prl import __version__
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import digest, table_files, tsv_text
from bids_prl.errors import DataError, listed
from bids_prl.exclusions import Exclusion, announce, exclusion_table
from bids_prl.glm.default_designs import default_designs
from bids_prl.glm.hypotheses import families
from bids_prl.progress import progress_bar
from bids_prl.stages.group_plan import Anatomy, conjunctions_of, tested_parameters
from bids_prl.stages.group_tests import GroupTests
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.session_maps import SessionMaps, find_session_maps, read_sample
from bids_prl.study import Study
from bids_prl.study_file import load_study

log = logging.getLogger(__name__)


def run_group(inputs: Inputs, fit: StoredFit, space: str | None) -> str:
    """Without a `space`, the maps that exist decide it. It is returned."""
    job, output, cohort = inputs.job, inputs.job.output, inputs.cohort
    space, sessions, exclusions = find_session_maps(inputs, fit, space)
    anatomy, prefix = Anatomy.of(job.study, space), names.group_prefix(inputs.task, space)
    if len({maps.participant_id for maps in sessions if maps.contrasts}) < 2:
        raise DataError(f"{output.root}: the group level needs the maps of at least two people. Analyse more.")
    settings, record = job.study.group.model_dump(exclude={"atlases", "small_volume"}), names.glm_record(prefix)
    design = [tsv_text(cohort.table), cohort.between, cohort.within, settings, anatomy.fingerprint, anatomy.metadata]
    key = digest([maps.record["Key"] for maps in sessions], design, job.seed, __version__)
    fit_hash = {"FitHash": fit.details["FitHash"]}
    output.prepare({})
    if output.is_current(record, key):
        log.info("The group maps are up to date.")
    else:
        stamp = (
            fit_hash | {"SettingsHash": job.settings_hash, "Settings": settings, "Seed": job.seed} | anatomy.metadata
        )
        tests = GroupTests(job, cohort.by_person(), anatomy, fit.estimates(fit.details["Model"]), prefix, stamp)
        _run_tests(inputs, fit, sessions, tests)
        tables = {
            "tests": pd.DataFrame(
                tests.rows,
                columns=[
                    "contrast",
                    "test",
                    "search",
                    "description",
                    "slope",
                    "participants",
                    "clusters",
                    "smallest_p_fwe",
                ],
            ),
            "runs": _gather(sessions, "Runs"),
            "diagnostics": _gather(sessions, "Diagnostics"),
        }
        for suffix, table in tables.items():
            tests.files |= table_files(f"{prefix}_{suffix}.tsv", table, stamp)
        output.publish(record, key, tests.files, stamp | _provenance(job.study, fit, sessions, tests))
    exclusions += [Exclusion(**exclusion) for exclusion in (output.record(record) or {})["Exclusions"]]
    announce(exclusions)
    table = exclusion_table([*(Exclusion(**exclusion) for exclusion in fit.details["Exclusions"]), *exclusions])
    output.write(table_files(names.cohort_table(inputs.task, "exclusions"), table, fit_hash))
    return space


def _run_tests(inputs: Inputs, fit: StoredFit, sessions: list[SessionMaps], tests: GroupTests) -> None:
    study, options = inputs.job.study, inputs.job.study.group
    planned = families(inputs.cohort, tested_parameters(study, tests.parameters), options.unadjusted)
    conjunctions = conjunctions_of(study, fit.details["FeedbackApart"])
    contrasts = list(dict.fromkeys(name for maps in sessions for name in maps.contrasts))
    parts = {}
    with progress_bar("Group tests", len(contrasts) * len(planned)) as bar:
        for contrast in contrasts:
            sample, left_out = read_sample(inputs, sessions, contrast)
            tests.exclusions += left_out
            tests.describe(contrast, sample)
            for family in planned:
                if kept := tests.run(
                    contrast, sample, family, any(contrast in signs for signs in conjunctions.values())
                ):
                    parts[contrast] = kept
                bar.update()
    for name, signs in conjunctions.items():
        tests.conjoin(name, signs, parts, planned[0])
    few = {row["test"] for row in tests.rows if 2.0 ** (1 - row["participants"]) >= options.alpha}
    if few and options.correction == "permutation":
        log.warning("Too few people for any cluster to reach significance in: %s", listed(sorted(few)))


def _provenance(study: Study, fit: StoredFit, sessions: list[SessionMaps], tests: GroupTests) -> dict[str, Any]:
    """What the methods text needs, should the study description change later."""
    designs = study.first_level.designs or default_designs(fit.details["FeedbackApart"])
    used = {
        column for design in designs.values() for r in design.regressors.values() for column in [*r.columns, *r.where]
    }
    fitted = {
        (row["design"], row["name"]) for maps in sessions for row in maps.record["Diagnostics"] if not row["empty"]
    }
    return {
        "FirstLevel": sessions[0].record["Settings"],
        "Regressors": {name: [r for r in design.regressors if (name, r) in fitted] for name, design in designs.items()},
        "Uncentred": [
            name for d in designs.values() for name, r in d.regressors.items() if r.modulator and not r.centre
        ],
        "OurReading": designs == load_study("zuhlsdorff2023").first_level.designs,
        "UsesValues": bool(used & set(fit.details["Values"])),
        "CohortValues": study.first_level.values == "cohort" and study.fit.pooling != "none",
        "Conjunctions": conjunctions_of(study, fit.details["FeedbackApart"]),
        "Sessions": {names.glm_record(maps.prefix): maps.record["Key"] for maps in sessions},
        "Exclusions": list(map(vars, tests.exclusions)),
    }


def _gather(sessions: list[SessionMaps], part: str) -> pd.DataFrame:
    return pd.DataFrame(
        [{"participant_id": maps.participant_id} | row for maps in sessions for row in maps.record[part]]
    )
