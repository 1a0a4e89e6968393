"""Other values to make a session's regressors from, so that a headline can be checked against them.

Their effects are stored apart from the session's maps, which therefore stand when the alternatives change.
"""

from collections.abc import Collection

from bids_prl.config.designs import Design
from bids_prl.derivatives.digests import digest
from bids_prl.derivatives.fits import CohortFit, trials_member
from bids_prl.derivatives.records import SessionRecord

OTHER_KIND = "other kind"  # people's own values in place of the cohort's, or the reverse. No model has such a name


def alternatives_of(fit: CohortFit, record: SessionRecord) -> dict[str, str]:
    """The keys of their fits: by each close runner-up, and the winner's as OTHER_KIND where learning differs."""
    values = [column.removeprefix("cohort_") for column in record.columns if column in fit.value_columns]
    if not values or fit.record.settings.fit.pooling == "none":
        return {}
    keys = {
        name: fit.models[name].record.key
        for name in fit.runners_up
        if trials_member(record.participant_id, name) in fit.members
        and set(values) <= set(fit.models[name].record.values)
    }
    if fit.winner.differing & set(fit.winner.parameters_behind(values)):
        keys[OTHER_KIND] = fit.winner.record.key
    return keys


def alternatives_key(fit: CohortFit, record: SessionRecord) -> str | None:
    """None where there are none."""
    keys = alternatives_of(fit, record)
    return digest(record.key, keys) if keys else None


def value_regressors(design: Design, values: Collection[str]) -> list[str]:
    """Those that are made from one of these columns."""
    return [name for name, each in design.regressors.items() if set(values) & {*each.columns, *each.where}]


def value_contrasts(design: Design, values: Collection[str]) -> list[str]:
    return [name for name, weights in design.contrasts.items() if weights.keys() & value_regressors(design, values)]


def member(alternative: str, contrast: str) -> str:
    return f"{alternative}, {contrast}"
