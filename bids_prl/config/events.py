"""The [events] section of a study description: how the rows of events files become trials."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from bids_prl.config.types import Match, Section, Text, Texts
from bids_prl.config.values import compile_pattern

# What `trial.NAME` means already. They are listed here because SymPy is slow to import.
TRIAL_ATTRIBUTES = frozenset(
    {"chosen", "offered", "passed_over", "same_stimulus", "same_side", "go", "outcome", "reward", "forgone"}
    | {"forgone_shown", "forced", "of", "of_chosen", "of_unchosen"}
)


def kept_as(column: str) -> str:
    """A source column's name in the trial table, whose own `trial_type` is win, loss and so on."""
    return "source_trial_type" if column == "trial_type" else column


def _as_column(value: Any) -> Any:
    if value is False:
        return None
    return {"column": value} if isinstance(value, str | list) else value


class Column(Section):
    """Where one field is found. A name, or a list of names, stands for `column`. The steps apply in this order."""

    column: Texts = Field(min_length=1)
    """The column, in any case. Several give a value of several parts, which are joined by spaces."""
    rows: dict[str, Match] = {}
    """Take the value from the trial's first row that matches these, not from its main row."""
    missing: Match = ()
    """Values that mean n/a, such as -99."""
    pattern: str | None = None
    """A regular expression. Its groups, in parentheses, become the parts."""
    unordered: bool = False
    """Sort the parts, or the words or letters of a single one, so that AB is BA."""
    map: dict[str, Text] = {}
    """Replace these values, or these parts of a value. Each key must match something."""
    among: "Optional" = None
    """The value is a position, from 1, among the parts of this other field."""
    unit: Literal["s", "ms"] = "s"
    """The unit of a time."""
    after_onset: bool | None = None
    """The time counts from the trial's onset. True for a response time, unless it is read from the onset column."""

    @model_validator(mode="after")
    def _consistent(self) -> "Column":
        if self.pattern is not None and not compile_pattern(self.pattern).groups:
            raise ValueError("a field's pattern needs parentheses around the part to keep")
        return self

    @property
    def name(self) -> str:
        return " and ".join(self.column)

    @property
    def needs(self) -> list[str]:
        return [*self.column, *self.rows, *(self.among.needs if self.among else [])]


Required = Annotated[Column, BeforeValidator(_as_column)]
Optional = Annotated[Column | None, BeforeValidator(_as_column)]
Column.model_rebuild()


def named(column: str) -> Column:
    return Column(column=(column,))


class Events(Section):
    """How events files become trials. A field defaults to the column of its own name; `false` ignores that column."""

    suffix: Literal["events", "beh"] | None = None
    """The suffix of the files to read. By default `events`, where the task has any."""
    folder: str | None = None
    """Read from this kind of folder alone, such as "func". By default, from any."""
    participant: str | None = None
    """In a table of everyone's trials, the column that says whose they are. By default `participant_id` or `subjID`."""
    session: str | None = None
    """In a table, the column of the session. By default `session`."""
    run: str | None = None
    """In a table, the column of the run, with which learned values start afresh. By default `run` or `block`."""
    rows: dict[str, Match] = {}
    """Each trial's main row matches these, by column."""
    trial: Texts = ()
    """The column or columns that number the trials. Without them, a trial's rows run up to the next main row."""
    onset: Optional = named("onset")
    """When the options appeared. Without it, trials are in the order of the file and images cannot be analysed."""
    duration: Optional = named("duration")
    """Copied to the trial tables."""
    choice: Required = named("choice")
    """The identity of the chosen stimulus."""
    outcome: Required = named("outcome")
    """The feedback given."""
    reward: Optional = None
    """The amount that is learned from, where it is graded. Without an outcome, a win is more than the run's mean."""
    reward_range: tuple[float, float] | None = None
    """The rewards that count as 0 and as 1. By default, the cohort's 1st and 99th percentiles."""
    forgone: Optional = None
    """What the other option paid, coded as `reward` or else as `outcome` is. It is n/a where that was not shown."""
    offered: Optional = None
    """The options of this trial, as several columns or a value with parts. Each keeps its value from set to set."""
    forced: dict[str, Match] = {}
    """A trial is forced where its main row matches any of these, or one option is offered. It teaches, unscored."""
    no_feedback: dict[str, Match] = {}
    """Choices that match any of these are scored, and teach nothing. With `offered`, so are all without an outcome."""
    inputs: Texts = ()
    """Columns of numbers for your own learners, which read them as `trial.NAME`."""
    side: Optional = named("side")
    """The side of the chosen stimulus, for side stickiness."""
    best: Optional = named("best")
    """The better option, coded as `choice` is."""
    context: Optional = named("context")
    """The pair, cue or block, where several are learned apart."""
    feedback_onset: Optional = named("feedback_onset")
    """When feedback appeared. The default designs need it."""
    response_time: Optional = named("response_time")
    """The time from onset to response."""
    keep: Texts = ()
    """Further columns to copy to the trial tables, for designs to use."""
    win: Match = ()
    """The outcomes that are wins. Inferred for the words win and loss, and for two numbers of which one is positive."""
    loss: Match = ()
    """The outcomes that are losses. Where `win` is a bound, by default all other numbers."""
    higher_wins: bool = False
    """In place of `win` and `loss`, where stakes differ: the higher of a run's or context's two outcomes is the win."""
    missed: dict[str, Match] = {}
    """A trial is missed where its main row matches any of these, or it lacks its choice or an expected outcome."""
    options: Texts = ()
    """The valid choices. Needed only where one of more than two is so rare or unrewarded that it looks like a miss."""
    expect_unrelated: bool = False
    """Go on although choices look unrelated to outcomes across the cohort."""

    @property
    def columns(self) -> dict[str, Column]:
        return {name: value for name, value in self if isinstance(value, Column)}

    @model_validator(mode="after")
    def _consistent(self) -> "Events":
        threshold = not isinstance(self.win, tuple) and self.win.pattern is None
        if bool(self.win) != bool(self.loss) and not threshold:
            raise ValueError("give both win and loss")
        if self.higher_wins and self.win:
            raise ValueError("give either higher_wins, or win and loss")
        if self.reward_range and not (self.reward and self.reward_range[0] < self.reward_range[1]):
            raise ValueError("reward_range is [low, high], and needs `reward`")
        for name in self.inputs:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name in TRIAL_ATTRIBUTES:
                raise ValueError(f"a learner cannot read {name} as trial.NAME. Rename that column")
        for name, column in self.columns.items():
            if column.rows and not self.rows:
                raise ValueError(f"{name} is on another row, so say with `rows` which row starts a trial")
        return self
