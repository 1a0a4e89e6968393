"""The pages of a job: its own people's and, unless it is a participant job, the study's."""

import logging
from collections.abc import Callable
from functools import partial

import pandas as pd

from bids_prl import __version__
from bids_prl.behavior.flags import Flag, flag_table
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, digest, table_files, tsv_text
from bids_prl.derivatives.results import Record, Results
from bids_prl.report.person import person_page
from bids_prl.runtime.progress import progress_bar
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)


def write_reports(inputs: Inputs, results: Results, overview: bool) -> None:
    job, output = inputs.job, results.output
    everyone = list(inputs.measures["participant_id"].unique())
    trials = dict(list(inputs.trials.groupby("participant_id")))
    exclusions = pd.DataFrame(results.fit.details["Exclusions"], columns=["participant_id", "item", "reason"])
    parameters = (
        results.fit.table(names.cohort_table(inputs.task, "parameters", results.model))
        if results.model
        else exclusions[:0]
    )
    sessions_of = {
        person: results.sessions(person)
        for person in (everyone if overview or not job.participants else [p for p in job.participants if p in everyone])
    }
    records = [record for sessions in sessions_of.values() for record in sessions.values()]
    flags = flag_table([*inputs.flags, *_stored_flags(records)])
    pages: dict[str, tuple[str, Callable[[], Files]]] = {}
    for person, sessions in sessions_of.items():
        tables = {"flags": flags, "measures": inputs.measures, "parameters": parameters, "exclusions": exclusions}
        summary = {name: table[table["participant_id"] == person] for name, table in tables.items()}
        key = digest(
            results.fit.hash_for(person),
            list(map(tsv_text, summary.values())),
            [r["Key"] for r in sessions.values()],
            __version__,
        )
        pages[person] = (
            key,
            partial(person_page, results, person, trials.get(person, inputs.trials[:0]), summary, sessions),
        )
    if overview:
        steps = [output.record(names.cohort_record(inputs.task, step)) or {} for step in ("conventional", "checks")]
        left_out, group = results.cohort_table("exclusions"), results.group()
        flags = flag_table([*inputs.flags, *_stored_flags([*records, *(group[1:] if group else [])])])
        output.write(table_files(names.cohort_table(inputs.task, "flags"), flags, {}))
        key = digest(
            tsv_text(flags),
            [step.get("Key") for step in steps],
            left_out is not None and tsv_text(left_out),
            group and group[1]["Key"],
            everyone,
        )
        pages["report"] = key, partial(_overview, results, inputs, everyone)
    stale = {name: page for name, page in pages.items() if not output.is_current(names.page_record(name), page[0])}
    with progress_bar("Reports", len(stale)) as bar:
        for name, (key, make) in stale.items():
            output.publish(names.page_record(name), key, make(), {})
            bar.update()
    if overview:
        log.info("The report is %s", output.root / "report.html")


def _stored_flags(records: list[Record]) -> list[Flag]:
    return [Flag(**flag) for record in records for flag in record.get("Flags", [])]


def _overview(results: Results, inputs: Inputs, people: list[str]) -> Files:
    from bids_prl.report.overview import overview_page  # matplotlib is slow to import

    return overview_page(results, inputs.cohort, inputs.job.study, people)
