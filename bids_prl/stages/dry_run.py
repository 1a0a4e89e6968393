"""--dry-run: what was understood and what would be done. Nothing is written."""

from collections.abc import Iterator

from bids_prl.behavior.choices import count_options
from bids_prl.dataset.draft import describe_columns, draft_description
from bids_prl.dataset.runs import find_runs
from bids_prl.dataset.tables import read_table
from bids_prl.derivatives import names
from bids_prl.errors import DataError, listed
from bids_prl.glm.group.hypotheses import families
from bids_prl.stages.inputs import Inputs, read_inputs
from bids_prl.stages.job import Job
from bids_prl.stages.plan import plan_level

_FILES_SAMPLED = 24


def dry_run(level: str, job: Job, described: bool) -> Iterator[str]:
    """Lines of text. Those before a fault are given first, as they often explain it.

    A study that is `described` already gets no draft, which could be saved over that description.
    """
    try:
        inputs = read_inputs(job, job.sees_cohort(level))
    except DataError:
        runs = find_runs(job.bids_dir, job.study.task, job.study.events, job.participants)[0]
        tables = [read_table(run.path) for run in runs[:: 1 + len(runs) // _FILES_SAMPLED]]
        yield describe_columns(tables)
        if not described:
            yield "\n" + draft_description(tables, runs[0].entities["task"])
        raise
    if inputs.runs:
        yield from _trials(inputs)
    plan = plan_level(level, inputs)
    yield "\nWork"
    if job.fit_dir:
        yield f"  fit         taken from {job.fit_dir}"
    else:
        models = f": {', '.join(plan.models)}" if plan.models else ""
        yield f"  fit         {'up to date' if plan.fit else 'to be made'}{models} (pooling: {job.study.fit.pooling})"
    if level == "behavior":
        return
    if level != "group":
        fit, sessions = plan.fit, plan.sessions
        scans = [scan for session in sessions for scan in session.scans]
        done = [s for s in sessions if fit and job.output.is_current(names.glm_record(s.prefix), s.key(inputs, fit))]
        yield f"  first level {len(sessions) - len(done)} sessions to analyse, {len(done)} up to date"
        repetition_times = listed(sorted({scan.repetition_time for scan in scans}))
        yield f"  images      {len(scans)} in {plan.space}; TR {repetition_times} s"
        yield from (f"              {scan.run.path.name} with {scan.bold.name}" for scan in scans[:3])
    for name, design in inputs.designs.items():
        yield f"  design      {name}: {', '.join(design.contrasts)}"
    if level != "participant":
        tests = [test.label for family in families(inputs.cohort) for test in family.hypotheses]
        options = job.study.group
        yield f"  group       {options.estimator}, {options.correction}: {listed(tests, 12)}"
        if options.parameters:
            yield f"              and the slopes of these parameters: {listed(options.parameters)}"


def _trials(inputs: Inputs) -> Iterator[str]:
    trials, measures, cohort = inputs.trials, inputs.measures, inputs.cohort
    people = measures.groupby("participant_id")[["win_stay", "lose_shift"]].mean().mean()
    sizes = cohort.table["participant_id"].groupby(cohort.cell_names).nunique()
    yield f"Task {inputs.task}"
    yield f"  people      {trials['participant_id'].nunique()}: {listed(f'{cell} {n}' for cell, n in sizes.items())}"
    yield f"  runs        {trials['run'].nunique()}, in {len(inputs.sessions)} sessions"
    missed, won = trials["trial_type"].eq("missed").sum(), trials["outcome"].sum()
    yield f"  trials      {len(trials)}, of which {missed} missed and {won:.0f} won"
    yield f"  options     {count_options(trials)}: {listed(sorted(trials['choice'].dropna().unique()))}"
    if "context" in trials:
        yield f"  contexts    {listed(sorted(trials['context'].dropna().unique()))}"
    yield f"  win-stay    {people['win_stay']:.4f}"
    yield f"  lose-shift  {people['lose_shift']:.4f}"
    yield from (f"  left out    {exclusion.item}: {exclusion.reason}" for exclusion in inputs.exclusions[:8])
    if len(inputs.exclusions) > 8:
        yield f"              and {len(inputs.exclusions) - 8} more"
    if len(trials):
        first = trials[trials["run"] == trials["run"].iloc[0]].head(8).dropna(axis=1, how="all")
        yield f"\nThe first trials of {first['run'].iloc[0]}"
        yield first.drop(columns=["participant_id", "session", "run"], errors="ignore").to_string(
            index=False, na_rep="n/a"
        )
