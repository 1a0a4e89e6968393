"""The command line as a Boutiques descriptor, with the names of the draft BIDS execution specification."""

import argparse
import json
from pathlib import Path
from typing import Any

from bids_prl import __version__
from bids_prl.cli.console import WholeNumber
from bids_prl.errors import EXIT_CODES

_RESERVED_IDS = {
    "bids_dir": "InputDataset",
    "output_dir": "OutputLocation",
    "level": "AnalysisLevel",
    "participant_label": "SubjectLabel",
    "version": "ToolVersion",
}


class PrintDescriptor(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        print(json.dumps(descriptor(parser), indent=2))
        parser.exit()


def descriptor(parser: argparse.ArgumentParser) -> dict[str, Any]:
    actions = [action for action in parser._actions if not isinstance(action, PrintDescriptor)]
    # Positional arguments lead, or a list of labels would swallow them.
    inputs = [_input(action) for action in sorted(actions, key=lambda action: bool(action.option_strings))]
    return {
        "name": parser.prog,
        "description": parser.description,
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(each["value-key"] for each in inputs)]),
        "inputs": inputs,
        "output-files": [
            {"id": "Results", "name": "The results", "path-template": "[OutputLocation]", "optional": True},
            {"id": "Report", "name": "The report", "path-template": "[OutputLocation]/report.html", "optional": True},
        ],
        "error-codes": [{"code": code, "description": meaning} for code, meaning in EXIT_CODES.items()],
        "tags": {"domain": ["neuroimaging", "fmri"], "bids": True},
        "custom": {"BIDSAppSpecVersion": "0.1.0", "OutputDataSpecification": ["BIDS derivatives"]},
    }


def _input(action: argparse.Action) -> dict[str, Any]:
    name = _RESERVED_IDS.get(action.dest) or action.dest.title().replace("_", "")
    entry: dict[str, Any] = {
        "id": name,
        "name": action.dest.replace("_", " "),
        "description": action.help,
        "type": "String",
        "value-key": f"[{name}]",
        "optional": not action.required,
    }
    if action.option_strings:
        entry["command-line-flag"] = next(flag for flag in action.option_strings if flag.startswith("--"))
    if action.nargs == 0:
        entry["type"] = "Flag"
    elif isinstance(action.type, WholeNumber):
        entry |= {"type": "Number", "integer": True, "minimum": action.type.least}
    elif action.type is Path and action.dest not in ("output_dir", "work_dir"):  # a File must exist already
        entry["type"] = "File"
    if action.nargs == "+":
        entry["list"] = True
    # The level is checked after parsing, to have its own exit code. Its choices are in its metavar.
    if choices := action.choices or (action.dest == "level" and str(action.metavar).strip("{}").split(",")):
        entry["value-choices"] = list(choices)
    return entry
