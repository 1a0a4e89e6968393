"""A design and its group tests as a BIDS Stats Model, as far as that format can express them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from bids_prl import __version__
from bids_prl.behavior.cohort import Cohort
from bids_prl.config.designs import Design
from bids_prl.config.study import GroupOptions, Study
from bids_prl.glm.group.hypotheses import families

Node = dict[str, Any]

_LIMITS = (
    "Each task variable is the three-column file *_desc-{name}_regressor-*_design.txt beside the run's results, as its "
    "events need not share the trial's onset. Software holds the settings that this format has no words for. Tests of "
    "conditions, of several factors and of slopes, conjunctions and cluster correction are not expressed."
)


def stats_model(
    name: str, design: Design, study: Study, cohort: Cohort, sessions: pd.DataFrame, task: str, space: str
) -> dict[str, Any]:
    """`sessions` has the participant_id and, where there are any, session of everything with maps."""
    has_sessions = "session" in sessions
    nodes = [_run_node(design, study, has_sessions)]
    if has_sessions:
        nodes.append(_mean_node("Session", ["subject", "session"], "meta"))
    if not cohort.within:
        nodes.append(_mean_node("Subject", ["subject"], "glm" if has_sessions else "meta"))
    edges = [{"Source": a["Name"], "Destination": b["Name"]} for a, b in pairwise(nodes)]
    for node, people in () if cohort.within else _dataset_nodes(cohort, list(sessions["participant_id"]), study.group):
        nodes.append(node)
        labels = [person.removeprefix("sub-") for person in people]
        edges.append({"Source": "subject", "Destination": node["Name"], "Filter": {"subject": labels}})
    return {
        "Name": name,
        "BIDSModelVersion": "1.0.0",
        "Description": f"Written by bids_prl {__version__}. {_LIMITS.format(name=name)}",
        "Input": {"task": [task], "space": [space]},
        "Nodes": nodes,
        "Edges": edges,
    }


def _run_node(design: Design, study: Study, has_sessions: bool) -> Node:
    options = study.first_level
    regressors = TypeAdapter(Design).dump_python(design, mode="json")["regressors"]
    settings = options.model_dump(exclude={"designs", "exclude", "confounds", "hrf"}) | {"regressors": regressors}
    model = {
        "Type": "glm",
        "X": [*design.regressors, *options.confounds, 1],
        "HRF": {
            "Variables": list(design.regressors),
            "Model": f"{options.hrf} + derivative" if options.derivative else options.hrf,
        },
        "Options": {"HighPassFilterCutoffHz": 1 / options.high_pass} if options.drift == "cosine" else {},
        "Software": {"bids_prl": settings},
    }
    contrasts = [_contrast(label, dict(weights)) for label, weights in design.contrasts.items()]
    group_by = ["run", *(["session"] if has_sessions else []), "subject"]
    return {"Level": "Run", "Name": "run", "GroupBy": group_by, "Model": model, "Contrasts": contrasts}


def _mean_node(level: str, group_by: list[str], kind: str) -> Node:
    return {
        "Level": level,
        "Name": level.lower(),
        "GroupBy": [*group_by, "contrast"],
        "Model": {"Type": kind, "X": [1]},
        "DummyContrasts": {"Test": "t"},
    }


def _dataset_nodes(cohort: Cohort, available: list[str], options: GroupOptions) -> Iterator[tuple[Node, list[str]]]:
    """Each test of means, with its people."""
    table, covariates = cohort.table.set_index("participant_id"), list(cohort.covariates)
    if not all(pd.api.types.is_numeric_dtype(table[name]) for name in covariates):
        return
    settings = options.model_dump(include={"variances", "correction", "statistic", "cluster_z", "alpha", "coverage"})
    for test in (test for test in families(cohort)[0].hypotheses if test.slope is None):
        people, model = test.model(cohort, available)
        if model is None or (len(test.groups) > 1 and len(cohort.between) > 1):
            continue
        steps: list[dict[str, Any]] = [{"Name": "Demean", "Input": covariates}] if covariates else []
        weights: dict[str | int, float] = {1: 1.0}
        if len(test.groups) > 1:
            (factor,) = cohort.between
            steps.append({"Name": "Factor", "Input": [factor]})
            weights = {f"{factor}.{table[factor][g[0]]}": w for g, w in zip(test.groups, test.weights, strict=True)}
        node = {
            "Level": "Dataset",
            "Name": f"test-{test.label}",
            "GroupBy": ["contrast"],
            "Model": {
                "Type": "meta" if options.estimator == "mixed" else "glm",
                "X": [*weights, *covariates],
                "Software": {"bids_prl": settings},
            },
            "Contrasts": [_contrast(test.label, weights)],
        }
        transformations = {"Transformations": {"Transformer": "pybids-transforms-v1", "Instructions": steps}}
        yield node | (transformations if steps else {}), people


def _contrast(name: str, weights: dict[Any, float]) -> dict[str, Any]:
    return {"Name": name, "ConditionList": list(weights), "Weights": list(weights.values()), "Test": "t"}
