"""The analysis that needs no model: measures, their tests, and demographics."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property

import pandas as pd

from bids_prl import __version__
from bids_prl.behavior.flags import announce_flags
from bids_prl.behavior.measures import TESTED
from bids_prl.dataset.participants import present_columns, read_columns, session_order
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, digest, table_files, tsv_text
from bids_prl.errors import DataError
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)

_USUAL_DEMOGRAPHICS = ["age", "sex", "gender", "handedness", "education", "iq"]


class Conventional:
    """Reads and checks its columns at once, so that a fault shows before the fit."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, root, options = inputs, inputs.job.bids_dir, inputs.job.study.behavior
        self.sessions = inputs.sessions
        extra = read_columns(root, self.sessions, [], options.extra, inputs.job.study.cohort, complete=False)
        for name in options.extra:
            if name in inputs.measures or not pd.api.types.is_numeric_dtype(extra[name]):
                raise DataError(
                    f"{root}: `extra` under [behavior] lists {name}, which is not numeric or is already a measure."
                )
        self.table = extra.merge(inputs.measures)
        self.columns = [name for name in [*TESTED, *options.extra] if name in self.table]
        self.order = session_order(root, self.sessions)
        self.people = self._demographics()

    @cached_property
    def key(self) -> str:
        cohort, order = self.inputs.cohort, None if self.order is None else self.order.to_frame()
        tables = [self.inputs.measures, self.table, self.people, cohort.table, order]
        return digest([tsv_text(t) for t in tables if t is not None], cohort.between, cohort.within, __version__)

    def write(self) -> None:
        from bids_prl.behavior.demographics import describe_groups

        inputs, output = self.inputs, self.inputs.job.output
        announce_flags(inputs.flags)
        record = names.cohort_record(inputs.task, "conventional")
        if not output.is_current(record, self.key):
            people = inputs.cohort.by_person()
            demographics = describe_groups(self.people, pd.Series(people.cell_names))
            files = table_files(names.cohort_table(inputs.task, "measures"), inputs.measures, {})
            files |= table_files(names.cohort_table(inputs.task, "demographics"), demographics, {})
            files |= self.analyse(self.table, self.columns, lambda suffix: names.cohort_table(inputs.task, suffix))
            output.publish(record, self.key, files, {})

    def analyse(self, table: pd.DataFrame, columns: Sequence[str], name: Callable[[str], str]) -> Files:
        """Means by cell and tests, for any numbers that belong to this study's sessions."""
        from bids_prl.behavior.anova import compare_cells, summarise_by_cell  # statsmodels is slow to import

        cohort, order = self.inputs.cohort, self.order
        if order is not None:
            order = table[list(self.sessions)].merge(self.sessions.assign(rank=order))["rank"].rename(order.name)
        summary = table_files(name("summary"), summarise_by_cell(table, columns, cohort), {})
        return summary | table_files(name("anova"), compare_cells(table, columns, cohort, order), {})

    def _demographics(self) -> pd.DataFrame:
        root, asked = self.inputs.job.bids_dir, self.inputs.job.study.behavior.demographics
        people = self.inputs.cohort.by_person().table[["participant_id"]]
        columns = {}
        for name in present_columns(root, _USUAL_DEMOGRAPHICS) if asked is None else asked:
            try:
                columns[name] = read_columns(root, people, [], [name], self.inputs.job.study.cohort, complete=False)[
                    name
                ]
            except DataError as error:
                if asked:
                    raise
                log.warning("%s is left out of the demographics. %s", name, error)
        return pd.DataFrame(columns, people.index)
