"""An atlas's table of names, held against its image. A table that is off by one would misname every region."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from bids_prl.dataset.tables import read_table
from bids_prl.errors import DataError, listed

_BACKGROUND = re.compile(r"^\W*$|backgr|unknown|unlabel|unclass|outside|clear|none|empty|null|^air$|^0$|n/a|wall", re.I)
_SIDES = {
    sign: re.compile(rf"(?<![^\W_])({word}|{word[0]}h)(?![^\W_])|^{word[0]}[ _.-]|[ _.-]{word[0]}$", re.IGNORECASE)
    for sign, word in ((-1, "left"), (1, "right"))
}
_MIDLINE = 4.0  # mm to either side


def read_names(path: Path, labels: np.ndarray, affine: np.ndarray, centred: bool, complete: bool) -> dict[int, str]:
    """`centred` says that x = 0 is the midline, and `complete` that the table is meant to name every label."""
    table = read_table(path)
    indices = table.numbers("index").fillna(0).astype(int)
    names = dict(zip(indices, table.column("name"), strict=True))
    places = np.nonzero(labels)
    which, present = pd.factorize(labels[places], sort=True)
    centres = np.transpose([np.bincount(which, axis) / np.bincount(which) for axis in places])
    x = apply_affine(affine, centres)[:, 0]
    unnamed = [label for label in present if label not in names]
    crossed = [
        f"{names[label]} lies at x = {centre:.0f} mm"
        for label, centre in zip(present, x, strict=True)
        if centred and sum(s for s, side in _SIDES.items() if side.search(names.get(label, ""))) * centre < -_MIDLINE
    ]
    faults = {
        f"it counts from 0, where the image has no region, and calls that {names.get(0)}": not _BACKGROUND.search(
            names.get(0, "")
        ),
        f"it lists {listed(indices[indices.duplicated()])} twice": indices.duplicated().any(),
        f"it lacks the image's labels {listed(unnamed, 3)}": unnamed and (complete or len(unnamed) == len(present)),
        listed(crossed, 2): crossed,
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        raise DataError(f"{path} does not fit its image: {found[0]}.")
    return names
