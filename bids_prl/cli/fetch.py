"""The bids_prl_fetch command: the one part of bids_prl that uses the network."""

import argparse
from collections.abc import Sequence

from bids_prl.cli import console
from bids_prl.errors import MissingInputError, UsageError, suggestion
from bids_prl.runtime.caches import templateflow_home


def main(arguments: Sequence[str] | None = None) -> int:
    parser = console.Parser(prog="bids_prl_fetch", description="Put a template and atlases in TemplateFlow's cache.")
    parser.add_argument("space", metavar="SPACE", help="the analysis space, such as MNI152NLin2009cAsym")
    parser.add_argument(
        "--atlas",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="such as Schaefer2018:desc-400Parcels7Networks",
    )
    return console.exit_code_of(lambda: _fetch(parser.read(arguments)))


def _fetch(arguments: argparse.Namespace) -> None:
    from templateflow import TemplateFlowClient

    from bids_prl.dataset.atlases import atlas_entities

    client, space = TemplateFlowClient(templateflow_home()), arguments.space
    if space not in client.templates():
        raise UsageError(f"TemplateFlow has no template {space}. {suggestion(space, client.templates())}")
    queries = [{"suffix": "T1w", "desc": None}]
    for name in arguments.atlas:
        entities = {"resolution" if key == "res" else key: value for key, value in atlas_entities(name).items()}
        if not client.ls(space, suffix="dseg", **entities):
            raise UsageError(
                f"TemplateFlow has no atlas {name} for {space}. {suggestion(name, client.get_atlases(template=space))}"
            )
        queries += [{"suffix": "dseg", **entities}, {"suffix": "dseg", "atlas": entities["atlas"], "extension": ".tsv"}]
    try:
        for query in queries:
            client.get(space, **query)
    except (OSError, RuntimeError) as error:
        raise MissingInputError(
            f"TemplateFlow could not be reached ({type(error).__name__}). Run this where there is a network."
        ) from None
    print(f"The files are in {templateflow_home() / f'tpl-{space}'}")
