"""One run: its image is read once, and every design is fitted to it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bids_prl.dataset.confounds import read_confounds
from bids_prl.dataset.fmriprep import Scan
from bids_prl.dataset.images import Image, read_mask
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, table_files
from bids_prl.errors import DataError
from bids_prl.exclusions import Exclusion
from bids_prl.glm.design import Timing, design_matrix
from bids_prl.glm.estimates import Estimate
from bids_prl.glm.motion import summarise_motion
from bids_prl.glm.regressors import Design, events_of
from bids_prl.glm.run import MIN_DOF, fit_run, variance_inflation
from bids_prl.glm.series import gather_series
from bids_prl.study import FirstLevelOptions


@dataclass
class RunResult:
    summary: dict[str, Any]
    estimates: dict[str, Estimate] = field(default_factory=dict)
    inflation: dict[str, float] = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    exclusions: list[Exclusion] = field(default_factory=list)


def analyse_run(
    scan: Scan,
    trials: pd.DataFrame,
    designs: Mapping[str, Design],
    options: FirstLevelOptions,
    stamp: Mapping[str, Any],
) -> RunResult:
    run, image, voxels = scan.run, Image(scan.bold), read_mask(scan.mask)
    image.require_grid(voxels, scan.mask)
    confounds = read_confounds(scan.confounds, options.confounds)
    if len(confounds.motion) != image.count:
        raise DataError(
            f"{scan.confounds} has {len(confounds.motion)} rows, but {scan.bold.name} has {image.count} volumes. "
            "Use both as fMRIPrep wrote them."
        )
    timing = Timing(scan.repetition_time, image.count, scan.start_time, confounds.unsteady)
    kept = len(timing.frame_times)
    if kept <= MIN_DOF:
        raise DataError(
            f"{scan.bold}: {kept} volumes are too few. Leave the run out with `exclude` under [first_level]."
        )
    summary = {"run": run.stem, "volumes": kept, "discarded": timing.discarded}
    result = RunResult(summary | summarise_motion(confounds.motion[timing.discarded :]))

    def leave_out(item: str, reason: str) -> None:
        result.exclusions.append(Exclusion(run.participant_id, "participant", f"{item} of {run.stem}", reason))

    if outside := _trials_outside(scan, trials, timing):
        leave_out(f"{outside} trials", "they lie outside the scan")
    if options.values == "cohort":
        trials = trials.assign(**{c.removeprefix("cohort_"): trials[c] for c in trials if c.startswith("cohort_")})
    volumes = image.volumes(timing.discarded)
    with _naming(scan):
        series = gather_series(volumes, kept, voxels, options.smoothing)
    for name, design in designs.items():
        events = {label: events_of(regressor, trials, *timing.window) for label, regressor in design.regressors.items()}
        matrix = design_matrix(events, timing, confounds.regressors, options.high_pass)
        with _naming(scan):
            estimates = fit_run(series, matrix, design.contrasts, options.noise)
        inflation = {contrast: variance_inflation(matrix, design.contrasts[contrast]) for contrast in estimates}
        for contrast in design.contrasts.keys() - estimates.keys():
            leave_out(f"contrast {contrast}", "its events are absent, do not vary, or coincide with other regressors")
        metadata = {
            **stamp,
            "RepetitionTime": timing.repetition_time,
            "StartTime": timing.frame_times[0],
            "DiscardedVolumes": timing.discarded,
            "Events": {label: len(table) for label, table in events.items()},
            "VarianceInflation": inflation,
        }
        columns = dict.fromkeys(matrix, "A drift or the constant.") | dict.fromkeys(
            options.confounds, "A confound from fMRIPrep."
        )
        columns |= dict.fromkeys(events, "A task regressor, convolved with the haemodynamic response.")
        result.files |= table_files(names.design_table(run.key, name), matrix, metadata, columns)
        result.estimates |= estimates
        result.inflation |= inflation
    result.summary["largest_vif"] = max(result.inflation.values(), default=None)
    return result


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


@contextmanager
def _naming(scan: Scan) -> Iterator[None]:
    """The GLM knows no paths, so its complaints get the image's name here."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{scan.bold}: {str(error).removeprefix(f'{scan.bold}: ')}") from None
