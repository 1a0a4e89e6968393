"""The group level: tests between people, with cluster correction."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bids_prl import __version__
from bids_prl.clusters.labels import Lattice
from bids_prl.clusters.permutation import largest_clusters, permutation_p, sign_flips
from bids_prl.clusters.table import find_clusters
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import Files, digest, map_files, table_files, tsv_text
from bids_prl.errors import DataError
from bids_prl.exclusions import Exclusion, announce, exclusion_table
from bids_prl.glm.group import GroupModel
from bids_prl.glm.hypotheses import hypotheses
from bids_prl.progress import progress_bar
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.job import Job
from bids_prl.stages.session_maps import SessionMaps, find_session_maps, read_effects
from bids_prl.voxels import Voxels

log = logging.getLogger(__name__)


def run_group(inputs: Inputs, fit: StoredFit) -> None:
    job, output, options = inputs.job, inputs.job.output, inputs.job.study.group
    space, sessions, exclusions = find_session_maps(inputs, fit)
    if len({maps.participant_id for maps in sessions}) < 2:
        raise DataError(f"{output.root}: the group level needs at least two people, and has {sessions[0].name} alone.")
    prefix, stamp = names.group_prefix(inputs.task, space), {"FitHash": fit.details["FitHash"]}
    record = names.glm_record(prefix)
    cohort = [tsv_text(inputs.cohort.table), inputs.cohort.between]
    key = digest([maps.record["Key"] for maps in sessions], cohort, options.model_dump(), job.seed, __version__)
    output.prepare({})
    if output.is_current(record, key):
        log.info("The group maps are up to date.")
    else:
        stamp |= {
            "SettingsHash": sessions[0].record["SettingsHash"],
            "Settings": options.model_dump(),
            "Seed": job.seed,
        }
        files, skipped = _run_tests(inputs, sessions, prefix, stamp)
        output.publish(record, key, files, stamp | {"Exclusions": list(map(vars, skipped))})
    exclusions += [Exclusion(**exclusion) for exclusion in (output.record(record) or {})["Exclusions"]]
    announce(exclusions)
    table = exclusion_table([*(Exclusion(**exclusion) for exclusion in fit.details["Exclusions"]), *exclusions])
    output.write(table_files(names.cohort_table(inputs.task, "exclusions"), table, {"FitHash": stamp["FitHash"]}))
    log.info("Every test is listed in %s", output.root / f"{prefix}_tests.tsv")


def _run_tests(
    inputs: Inputs, sessions: list[SessionMaps], prefix: str, stamp: Mapping[str, Any]
) -> tuple[Files, list[Exclusion]]:
    job, cohort = inputs.job, inputs.cohort.by_person()
    tests = list(hypotheses(cohort))
    contrasts = list(dict.fromkeys(name for maps in sessions for name in maps.record["DegreesOfFreedom"]))
    files: Files = {}
    rows, skipped = [], []
    with progress_bar("Group tests", len(contrasts) * len(tests)) as bar:
        for contrast in contrasts:
            having = [maps for maps in sessions if contrast in maps.record["DegreesOfFreedom"]]
            skipped += [
                Exclusion(maps.participant_id, "group", f"contrast {contrast} of {maps.name}", "no run determines it")
                for maps in sessions
                if maps not in having
            ]
            people, voxels, effects = read_effects(job.output, having, contrast)
            for test in tests:
                members, model = test.model(cohort, people)
                if model is None:
                    skipped.append(
                        Exclusion(None, "group", f"test {test.label} of {contrast}", "too few people for its terms")
                    )
                else:
                    metadata = {**stamp, "Description": test.description, "Participants": members}
                    values = effects[:, [people.index(person) for person in members]]
                    made, summary = _run_test(job, model, values, voxels, (prefix, contrast, test.label), metadata)
                    files |= made
                    rows.append({"contrast": contrast, "test": test.label, "description": test.description} | summary)
                bar.update()
    tested = pd.DataFrame(
        rows, columns=["contrast", "test", "description", "participants", "clusters", "smallest_p_fwe"]
    )
    if len(few := tested["test"][2.0 ** (1 - tested["participants"]) >= job.study.group.alpha].unique()):
        log.warning("Too few people for any cluster to reach significance in: %s", ", ".join(few))
    runs = [{"participant_id": maps.participant_id} | run for maps in sessions for run in maps.record["Runs"]]
    files |= table_files(f"{prefix}_tests.tsv", tested, stamp) | table_files(
        f"{prefix}_runs.tsv", pd.DataFrame(runs), stamp
    )
    return files, skipped


def _run_test(
    job: Job,
    model: GroupModel,
    values: np.ndarray,
    voxels: Voxels,
    name: tuple[str, str, str],
    metadata: Mapping[str, Any],
) -> tuple[Files, dict[str, Any]]:
    options, (prefix, contrast, test) = job.study.group, name
    estimate, lattice = model.fit(values, voxels), Lattice(voxels, options.connectivity)
    z = estimate.z
    clusters, p_fwe = find_clusters(z, voxels, lattice, options.cluster_z), np.zeros(0)
    if len(clusters.table):
        flips = sign_flips(values.shape[1], options.permutations, job.seed)
        null = largest_clusters(model, values, lattice, options.cluster_z, flips, job.threads)
        p_fwe = permutation_p(clusters.table["voxels"].to_numpy(), null)
    kept = clusters.significant(p_fwe, options.alpha)
    metadata = {**metadata, "Voxels": len(voxels)}
    files = table_files(
        names.test_table(prefix, contrast, test, "clusters"), kept.table.assign(region=None).reset_index(), metadata
    )
    for stat, desc, image in (
        ("effect", None, estimate.effect),
        ("z", None, z),
        ("z", "thresholded", z * (kept.numbers > 0)),
    ):
        files |= map_files(names.statmap(prefix, contrast, stat, test, desc), image, voxels, metadata)
    return files, {
        "participants": values.shape[1],
        "clusters": len(kept.table),
        "smallest_p_fwe": min(p_fwe, default=None),
    }
