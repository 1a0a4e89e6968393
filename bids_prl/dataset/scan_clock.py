"""When a run's volumes were acquired. Sidecars say so, and are held against each other, the headers and the events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bids_prl.dataset.images import Image
from bids_prl.dataset.tables import require_content
from bids_prl.errors import DataError

_LEAST_TR, _MOST_TR = 0.05, 30.0
_SAME = 0.01  # relative
_CLEARLY = 0.1  # of a scan's length
_TAIL = 10.0  # seconds that a scan typically goes on after the last trial


def read_clock(bold: Path, raw: Mapping[str, Any], derived: Mapping[str, Any]) -> tuple[float, float | None]:
    """The TR, and when within it a volume was sampled, from the sidecars. None stands for its middle."""
    metadata, tr = {**raw, **derived}, _stated_tr(bold, derived)
    if tr and (original := _stated_tr(bold, raw)) and abs(tr / original - 1) > _SAME:
        raise DataError(
            f"{bold}: its sidecar gives a TR of {tr:g} s, but the raw data's gives {original:g} s. Correct "
            "RepetitionTime where it is wrong, and run fMRIPrep again if it was given the wrong one."
        )
    tr = _checked(bold, tr or _stated_tr(bold, raw) or Image(require_content(bold)).repetition_time)

    def seconds(key: str) -> float | None:
        if (value := metadata.get(key)) is not None and not (isinstance(value, int | float) and 0 <= value <= tr):
            raise DataError(f"{bold}: its sidecar's {key} must be seconds within one TR; found {value!r}.")
        return value

    start = seconds("StartTime")
    if start is None and (silence := seconds("DelayTime")):  # a sparse acquisition fills only the first part of its TR
        start = (tr - silence) / 2
    elif start is None and "VolumeTiming" in metadata and (duration := seconds("AcquisitionDuration")):
        start = duration / 2
    return tr, start


def check_headers(image: Image, raw: Image | None, tr: float, last_event: float) -> None:
    """Many programs rewrite a header's TR, so where one disagrees, the events decide by how they fill the scan."""

    def misfit(candidate: float) -> float:
        return abs(np.log(max(last_event + _TAIL, 1) / (image.count * candidate)))

    for source, margin in ((raw, -_CLEARLY), (image, _CLEARLY)):
        other = source and source.repetition_time
        if not source or not other or other == 1:  # 0 and 1 stand for none
            continue
        other = other / 1000 if other > _MOST_TR else other
        if abs(other / tr - 1) > _SAME and misfit(tr) - misfit(other) > margin:
            raise DataError(
                f"{image.path}: its sidecar gives a TR of {tr:g} s, but the header of {source.path.name} gives "
                f"{other:g} s, and the events end at {last_event:.0f} s of {image.count} volumes. Correct "
                "RepetitionTime or, if that is right, the header."
            )


def _stated_tr(bold: Path, metadata: Mapping[str, Any]) -> float | None:
    if (times := metadata.get("VolumeTiming")) is None:
        return None if metadata.get("RepetitionTime") is None else _checked(bold, metadata["RepetitionTime"])
    numeric = isinstance(times, list) and len(times) > 1 and all(isinstance(time, int | float) for time in times)
    if not numeric or not np.allclose(times, np.linspace(0, times[-1], len(times)), rtol=0, atol=0.05):
        raise DataError(
            f"{bold}: by its sidecar's VolumeTiming, volumes are not evenly spaced from 0 s, as the noise model needs. "
            "Leave the run out with `exclude` under [first_level] or, if they are even, give RepetitionTime instead."
        )
    return _checked(bold, round(times[-1] / (len(times) - 1), 6))


def _checked(bold: Path, tr: Any) -> float:
    if not isinstance(tr, int | float) or not _LEAST_TR <= tr <= _MOST_TR:
        raise DataError(f"{bold}: its JSON sidecar needs RepetitionTime, in seconds; found {tr!r}.")
    return tr
