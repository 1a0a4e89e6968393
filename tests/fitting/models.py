from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.cohort import Cohort
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.likelihood import Likelihood


def hierarchy(learner, trials, between=(), within=(), covariates=(), scale="link", variances="separate"):
    """For a trial table that has the factors and covariates as columns."""
    choices = encode_choices(trials, by_session=bool(within))
    table = trials[list(dict.fromkeys([*choices.units, *between, *within, *covariates]))].drop_duplicates()
    return Hierarchy(
        Likelihood(learner, choices), Cohort(table, between, within, covariates).select(choices.units), scale, variances
    )
