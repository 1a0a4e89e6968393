"""The commands, and what they print."""

from bids_prl.cli.app import main

__all__ = ["main"]
