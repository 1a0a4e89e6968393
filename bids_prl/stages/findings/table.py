"""findings.tsv, which the report's top is written from."""

import logging
from dataclasses import replace

from bids_prl.dataset.layout import parse_entities
from bids_prl.derivatives import names
from bids_prl.derivatives.digests import digest
from bids_prl.derivatives.formats import table_files
from bids_prl.derivatives.records import ChecksRecord, Record
from bids_prl.derivatives.results import Results
from bids_prl.findings.finding import finding_table
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)

_REVISION = 1


def write_findings(inputs: Inputs, results: Results) -> None:
    output, name = results.output, names.cohort_record(inputs.task, "headlines")
    checks = output.record(names.cohort_record(inputs.task, "checks"), ChecksRecord)
    assert checks
    alternatives = output.record_names(names.alternatives_of_task("sub-*/**", inputs.task))
    key = digest(checks.key, [record.key for record in results.groups.values()], alternatives, _REVISION)
    if output.is_current(name, key):
        return
    findings = list(checks.findings)
    for prefix, record in results.groups.items():
        from bids_prl.stages.findings.brain import BrainChecks  # numba is slow to import

        space, model = parse_entities(prefix)["space"], results.model if record.uses_values else None
        checked = BrainChecks(inputs, results, prefix, record).findings()
        findings += [replace(finding, space=space, model=model) for finding in checked]
    table = finding_table(findings)
    output.publish(name, Record(key=key), table_files(names.cohort_table(inputs.task, "findings"), table, {}))
    if len(table):
        log.info("Headlines: %d (see findings.tsv).", table["headline"].sum())
