"""Nobody and nothing leaves an analysis without a row here."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal

import pandas as pd

from bids_prl.errors import listed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exclusion:
    participant_id: str | None
    stage: Literal["behavior", "participant", "group"]
    item: str  # what was left out
    reason: str


def exclusion_table(exclusions: Iterable[Exclusion]) -> pd.DataFrame:
    return pd.DataFrame([vars(exclusion) for exclusion in exclusions], columns=[f.name for f in fields(Exclusion)])


def announce(exclusions: Iterable[Exclusion]) -> None:
    by_reason = defaultdict(list)
    for exclusion in exclusions:
        by_reason[exclusion.reason].append(exclusion.item)
    for reason, items in by_reason.items():
        log.warning("Left out (%s): %s", reason, listed(items, limit=5))
