"""One run: its image is read once, and every design is fitted to it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.dataset.confounds import Confounds, read_confounds
from bids_prl.dataset.fmriprep import Scan
from bids_prl.dataset.images import Image, read_mask
from bids_prl.dataset.layout import parse_entities
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, array_bytes, table_files, three_columns
from bids_prl.errors import DataError, UsageError, UserError
from bids_prl.exclusions import Exclusion
from bids_prl.glm.collinearity import Collinearity, Weights
from bids_prl.glm.design import Basis, Timing, design_matrix
from bids_prl.glm.estimates import Estimate
from bids_prl.glm.motion import summarise_motion
from bids_prl.glm.regressors import Design, events_of, with_stays_and_shifts
from bids_prl.glm.run import MIN_DOF, fit_run
from bids_prl.glm.series import gather_series
from bids_prl.runtime.threads import read_ahead
from bids_prl.study import FirstLevelOptions

_WORKING_VOLUMES = 300  # estimates, noise parameters and the volumes in passing weigh as much as these


@dataclass
class RunResult:
    summary: dict[str, Any]
    estimates: dict[str, Estimate] = field(default_factory=dict)
    diagnostics: list[dict[str, Any]] = field(default_factory=list)
    files: Files = field(default_factory=dict)
    exclusions: list[Exclusion] = field(default_factory=list)


def analyse_run(
    scan: Scan,
    trials: pd.DataFrame,
    designs: Mapping[str, Design],
    options: FirstLevelOptions,
    stamp: Mapping[str, Any],
    threads: int = 1,
) -> RunResult:
    run, image, voxels = scan.run, Image(scan.bold), read_mask(scan.mask)
    image.require_grid(voxels, scan.mask)
    confounds = read_confounds(scan.confounds, options.confounds)
    timing = _timing(scan, image, confounds, options.discard)
    if clash := {name for design in designs.values() for name in design.regressors} & set(confounds.regressors):
        raise UsageError(f"{scan.confounds} has a column {min(clash)}, which also names a regressor. Rename that.")
    summary = {"run": run.stem, "volumes": len(timing.frame_times), "discarded": timing.discarded}
    result = RunResult(summary | summarise_motion(confounds.motion[timing.discarded :]))

    def leave_out(part: str, reason: str) -> None:
        result.exclusions.append(Exclusion(run.participant_id, "participant", part + run.stem, reason))

    if options.motion == "exclude" and result.summary["flagged"] is None:
        raise DataError(f'{scan.confounds} has no framewise_displacement to judge motion by. Set motion = "flag".')
    if options.motion == "exclude" and result.summary["flagged"]:
        leave_out("", "over 10% of its volumes have FD > 0.5 mm or standardised DVARS > 1.5")
        return result
    if outside := _trials_outside(scan, trials, timing):
        leave_out(f"{outside} trials of ", "they lie outside the scan")
    trials = with_stays_and_shifts(trials)
    if options.values == "cohort":
        trials = trials.assign(**{c.removeprefix("cohort_"): trials[c] for c in trials if c.startswith("cohort_")})
    basis = Basis(**{each.name: getattr(options, each.name) for each in fields(Basis)})
    with _naming(scan):
        volumes, count = image.volumes(timing.discarded), len(timing.frame_times)
        series = gather_series(read_ahead(volumes, count) if threads > 1 else volumes, count, voxels, options.smoothing)
    carpet = np.vstack([confounds.motion["framewise_displacement"][timing.discarded :], series.carpet()])
    result.files[names.carpet(run.key, parse_entities(scan.bold.name)["space"])] = array_bytes(
        carpet.astype(np.float16)
    )
    for name, design in designs.items():
        events = {label: events_of(regressor, trials, *timing.window) for label, regressor in design.regressors.items()}
        matrix = design_matrix(events, timing, confounds.regressors, basis)
        with _naming(scan):
            result.estimates |= fit_run(series, matrix, design.contrasts, options.noise)
        for contrast in (contrast for contrast in design.contrasts if contrast not in result.estimates):
            leave_out(
                f"contrast {contrast} of ", "its events are absent, do not vary, or coincide with other regressors"
            )
        diagnostics = _diagnose(design, events, matrix)
        result.diagnostics += [{"run": run.stem, "design": name} | row for row in diagnostics]
        clock = {
            "RepetitionTime": timing.repetition_time,
            "StartTime": timing.frame_times[0],
            "DiscardedVolumes": timing.discarded,
        }
        metadata = {**stamp, **clock, "Diagnostics": diagnostics}
        result.files |= table_files(
            names.design_table(run.key, name), matrix, metadata, _meanings(matrix, design, confounds)
        )
        result.files |= {
            names.fsl_events(run.key, name, label): three_columns(table) for label, table in events.items()
        }
    return result


def memory_for(scan: Scan) -> int:
    """Roughly the most bytes that the run's analysis holds. A damaged image is left for that to report."""
    try:
        return 4 * len(read_mask(scan.mask)) * (Image(scan.bold).count + _WORKING_VOLUMES)
    except UserError:
        return 1


def _timing(scan: Scan, image: Image, confounds: Confounds, discard: int | None) -> Timing:
    if len(confounds.motion) != image.count:
        raise DataError(
            f"{scan.confounds} has {len(confounds.motion)} rows, but {scan.bold.name} has {image.count} volumes. "
            "Use both as fMRIPrep wrote them."
        )
    timing = Timing(
        scan.repetition_time, image.count, scan.start_time, confounds.unsteady if discard is None else discard
    )
    if (kept := len(timing.frame_times)) <= MIN_DOF:
        raise DataError(f"{scan.bold}: {kept} volumes are too few. Leave it out with `exclude` under [first_level].")
    return timing


def _trials_outside(scan: Scan, trials: pd.DataFrame, timing: Timing) -> int:
    """A scan may stop a little before its task does. Many trials outside it mean another clock or unit."""
    end = timing.volumes * timing.repetition_time
    outside = int((~trials["onset"].between(timing.window[0], end)).sum())
    if outside > len(trials) / 2:
        raise DataError(
            f"{scan.run.path}: onsets run from {trials['onset'].min():g} to {trials['onset'].max():g}, but the scan "
            f'lasts {end:g} s. They must count from its start; for milliseconds, give unit = "ms" under [events].'
        )
    return outside


def _diagnose(design: Design, events: Mapping[str, pd.DataFrame], matrix: pd.DataFrame) -> list[dict[str, Any]]:
    terms: list[tuple[str, str, Weights]] = [("regressor", name, {name: 1.0}) for name in events]
    terms += [("contrast", *item) for item in design.contrasts.items()]
    collinearity = Collinearity(matrix)
    return [
        {
            "kind": kind,
            "name": name,
            "events": min(len(events[regressor]) for regressor in weights),
            "empty": not set(weights) <= set(matrix),
            "vif": collinearity.variance_inflation(weights),
        }
        for kind, name, weights in terms
    ]


def _meanings(matrix: pd.DataFrame, design: Design, confounds: Confounds) -> dict[str, str]:
    return (
        dict.fromkeys(matrix, "A drift or the constant.")
        | dict.fromkeys(confounds.regressors, "A confound from fMRIPrep.")
        | dict.fromkeys(design.regressors, "A task regressor, convolved with the haemodynamic response.")
        | {f"{name}_derivative": f"The time derivative of {name}." for name in design.regressors}
    )


@contextmanager
def _naming(scan: Scan) -> Iterator[None]:
    """The GLM knows no paths, so its complaints get the image's name here."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{scan.bold}: {str(error).removeprefix(f'{scan.bold}: ')}") from None
