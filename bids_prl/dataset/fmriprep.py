"""Matching runs of the task to fMRIPrep's files."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_prl.dataset.images import Image
from bids_prl.dataset.layout import BidsFile, find_files, inherited_metadata, parse_entities
from bids_prl.dataset.tables import require_content
from bids_prl.errors import DataError, MissingInputError, UsageError, listed

PREFERRED_SPACES = ("MNI152NLin2009cAsym", "MNI152NLin6Asym")

# The last of each is the name before fMRIPrep 1.2.
_BOLD = ("_desc-preproc_bold.nii.gz", "_desc-preproc_bold.nii", "_preproc.nii.gz")
_MASK = ("_desc-brain_mask.nii.gz", "_desc-brain_mask.nii", "_brainmask.nii.gz")
_CONFOUNDS = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv", "_bold_confounds.tsv")
_SIDECAR = "_bold.json"
_LEAVE_OUT = 'Run fMRIPrep on it, or leave it out in the study description: [first_level] exclude = ["{}"].'


@dataclass(frozen=True)
class Scan:
    run: BidsFile
    bold: Path
    mask: Path
    confounds: Path
    repetition_time: float
    start_time: float | None


def locate_fmriprep(bids_dir: Path, given: Path | None) -> Path:
    start = given or bids_dir / "derivatives"
    if given and any(given.glob("sub-*/")):
        return given
    found = [
        folder
        for folder in sorted(start.glob("*/"))
        if "fmriprep" in folder.name.lower() and any(folder.glob("sub-*/"))
    ]
    if len(found) > 1:
        raise UsageError(
            f"{start} has several fMRIPrep folders: {listed(f.name for f in found)}. Choose with --derivatives."
        )
    if not found:
        raise MissingInputError(
            f"{start}: there is no fMRIPrep output here. Give its folder with --derivatives, "
            "or run the level `behavior`, which needs no images."
        )
    return found[0]


class Fmriprep:
    """The functional files of some people, for one task."""

    def __init__(self, root: Path, bids_dir: Path, task: str, people: Collection[str]) -> None:
        self.root = root
        self._files: dict[str | None, list[BidsFile]] = defaultdict(list)
        derived = find_files(root, [*_BOLD, *_MASK, *_CONFOUNDS, _SIDECAR], people)
        for file in [*find_files(bids_dir, [_SIDECAR], people), *derived]:
            if file.entities.get("task", task) == task and not {"echo", "variant"} & file.entities.keys():
                self._files[file.entities.get("sub")].append(file)
        self.images = [file for files in self._files.values() for file in files if file.path.name.endswith(_BOLD)]

    def choose_space(self, asked: str | None) -> str:
        """A space as fMRIPrep writes it, such as MNI152NLin6Asym or MNI152NLin6Asym:res-2."""
        return asked or choose_space({image.entities["space"] for image in self.images if "space" in image.entities})

    def without_events(self, beside: Scan, runs: Sequence[BidsFile]) -> list[str]:
        """Images in the same folder and space as a scan that belong to none of the runs."""
        space = {"space": parse_entities(beside.bold.name)["space"]}
        own = [run.entities for run in runs if run.participant_id == beside.run.participant_id]
        files = self._files[beside.run.entities["sub"]]
        images = [f for f in files if f.path.name.endswith(_BOLD) and f.path.parent == beside.bold.parent]
        return [image.stem for image in images if image.has(space) and not any(map(image.has, own))]

    def scan(self, run: BidsFile, space: str) -> Scan:
        own = self._files[run.entities["sub"]]
        wanted = {key: value for key, value in run.entities.items() if key != "echo"}
        images = [file for file in own if file.path.name.endswith(_BOLD) and file.has(wanted)]
        bold = [
            i
            for i in images
            if i.has(parse_entities("space-" + space.replace(":", "_"))) and i.entities.get("part") != "phase"
        ]
        if not bold:
            others = sorted({image.entities["space"] for image in images if "space" in image.entities})
            cure = f"It has {listed(others)}: choose with --space." if others else _LEAVE_OUT.format(run.stem)
            raise MissingInputError(
                f"{self.root}: there is no desc-preproc_bold of {run.stem} in space {space}. {cure}"
            )
        if len(bold) > 1:
            raise UsageError(
                f"{run.path} fits several images: {listed(image.path.name for image in bold)}. Choose one as in "
                f"--space {space.partition(':')[0]}:res-2, or give each run its own events file."
            )
        metadata = inherited_metadata(
            bold[0], [f for f in [*self._files[None], *own] if f.path.name.endswith(_SIDECAR)]
        )
        repetition_time, start_time = _clock(bold[0].path, metadata)
        return Scan(
            run=run,
            bold=require_content(bold[0].path),
            mask=_companion(run, bold[0], [file for file in own if "space" in file.entities], _MASK),
            confounds=_companion(run, bold[0], own, _CONFOUNDS),
            repetition_time=repetition_time,
            start_time=start_time,
        )


def choose_space(available: Collection[str]) -> str:
    if preferred := [space for space in PREFERRED_SPACES if space in available]:
        return preferred[0]
    if len(available) > 1:
        raise UsageError(f"The images come in several spaces: {listed(sorted(available))}. Choose one with --space.")
    return next(iter(available), PREFERRED_SPACES[0])


def _clock(bold: Path, metadata: Mapping[str, Any]) -> tuple[float, float | None]:
    """The TR, and when within it a volume was sampled. None stands for its middle."""
    tr = metadata.get("RepetitionTime")
    if tr is None:
        tr = Image(require_content(bold)).repetition_time
    if not isinstance(tr, int | float) or not 0.05 <= tr <= 30:
        raise DataError(f"{bold}: its JSON sidecar needs RepetitionTime, in seconds; found {tr!r}.")

    def seconds(key: str) -> float | None:
        if (value := metadata.get(key)) is not None and not (isinstance(value, int | float) and 0 <= value <= tr):
            raise DataError(f"{bold}: its sidecar's {key} must be seconds within one TR; found {value!r}.")
        return value

    start = seconds("StartTime")
    if start is None and (silence := seconds("DelayTime")):  # a sparse acquisition fills only the first part of its TR
        start = (tr - silence) / 2
    return tr, start


def _companion(run: BidsFile, bold: BidsFile, files: Sequence[BidsFile], endings: tuple[str, ...]) -> Path:
    """The most specific file with these endings whose entities are all the image's."""
    found = [
        file
        for file in files
        if file.path.name.endswith(endings)
        and file.path.parent == bold.path.parent
        and bold.has({key: value for key, value in file.entities.items() if key != "desc"})
    ]
    if not found:
        raise MissingInputError(f"{bold.path}: there is no *{endings[0]} to go with it. {_LEAVE_OUT.format(run.stem)}")
    return require_content(max(found, key=lambda file: len(file.entities)).path)
