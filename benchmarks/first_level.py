"""One 2 mm run, and a whole participant call, beside nilearn's FirstLevelModel. Each gets a process and a core."""

import gzip
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm.first_level import FirstLevelModel

from benchmarks import measure
from benchmarks.studies import ONE_MODEL, cohort, write_events, write_images
from bids_prl.behavior.task import TaskFacts
from bids_prl.dataset.images import Image, read_mask
from bids_prl.glm.first_level.default_designs import default_designs
from bids_prl.glm.first_level.run import fit_run
from bids_prl.glm.first_level.series import gather_series

warnings.filterwarnings("ignore", ".*Generation of a mask")

DESIGNS = default_designs(TaskFacts(feedback_apart=False))
TERMS = ["choice", "feedback", "response_time", "chosen_value", "prediction_error"]


def write_study(folder, sizes=(2, 2, 2), whole_head=True):
    """Four people, of whom the first has images, packed as nibabel packs them."""
    table = cohort(4)
    own = table[table["participant_id"] == "sub-001"]
    write_images(write_events(folder / "bids", table), own, sizes, whole_head=whole_head, distinct=1, packer=gzip)
    (folder / "study.toml").write_text(ONE_MODEL + "[first_level]\ndiscard = 0\n")
    measure.command(folder / "bids", folder / "out", "behavior", "--config", folder / "study.toml")


def participant_call(folder):
    options = ["--config", folder / "study.toml", "--participant-label=001", "--nprocs=1"]
    return measure.command(folder / "bids", folder / "out", "participant", *options)


def files_of(folder, design="predictionError"):
    images, masks = (sorted(folder.glob(f"bids/derivatives/**/*_{end}.nii.gz")) for end in ("bold", "mask"))
    return images, masks[0], [pd.read_table(path) for path in sorted(folder.glob(f"out/**/*desc-{design}_design.tsv"))]


def our_run(folder, noise):
    (bold, *_), mask, (design, *_) = files_of(folder)
    image, voxels = Image(bold), read_mask(mask)
    series = gather_series(image.volumes(), image.count, voxels, 6.0)
    estimates = fit_run(series, design, {name: {name: 1} for name in TERMS}, noise)
    return [estimate.voxels.unmask(estimate.z) for estimate in estimates.values()][-1]


def nilearns_run(folder, noise):
    (bold, *_), mask, (design, *_) = files_of(folder)
    model = FirstLevelModel(mask_img=mask, smoothing_fwhm=6.0, noise_model=noise, reports=False)
    model.fit(bold, design_matrices=design)
    return [model.compute_contrast(name).get_fdata() for name in TERMS][-1]


def nilearns_person(folder, noise):
    for name, design in DESIGNS.items():
        images, mask, matrices = files_of(folder, name)
        model = FirstLevelModel(mask_img=mask, smoothing_fwhm=6.0, noise_model=noise, reports=False)
        model.fit(images, design_matrices=matrices)
        for contrast, (term,) in design.contrasts.items():
            maps = model.compute_contrast([term] * len(images), output_type="all")
            for kind in ("effect_size", "effect_variance", "z_score"):
                nib.save(maps[kind], folder / f"{contrast}_{kind}.nii.gz")


def warmed(side, tiny, folder, noise):
    side(tiny, noise)  # imports and compiled code load once a process, not once a run
    return lambda: side(folder, noise)


def median_of_three(*arguments):
    return sorted((measure.function(warmed, *arguments) for _ in range(3)), key=lambda timed: timed[0].cpu)[1]


def report(job, peer, own, note=""):
    memory = (f"{cost.gigabytes:.2f}" for cost in (peer, own))
    measure.print_row(job, f"{peer.cpu:.1f}", f"{own.cpu:.1f}", f"{peer.cpu / own.cpu:.1f}×", *memory, note)


if __name__ == "__main__":
    measure.print_heading("Job", "nilearn s", "bids_prl s", "Speed-up", "nilearn GB", "bids_prl GB", "r of z maps")
    for kind in ("skull-stripped", "whole head"):
        with TemporaryDirectory() as name:
            tiny, folder = Path(name) / "tiny", Path(name) / "full"
            write_study(tiny, (20, 20, 20))
            participant_call(tiny)
            write_study(folder, whole_head=kind == "whole head")
            call = participant_call(folder)
            peer, peer_z = median_of_three(nilearns_run, tiny, folder, "ar1")
            for noise in ("ar1", "arma"):
                cost, z = median_of_three(our_run, tiny, folder, noise)
                agreement = np.corrcoef(z[peer_z != 0], peer_z[peer_z != 0])[0, 1]
                report(f"One run, {kind}, `{noise}`", peer, cost, f"{agreement:.6f}")
            report(f"`participant`, {kind}", measure.function(warmed, nilearns_person, tiny, folder, "ar1")[0], call)
