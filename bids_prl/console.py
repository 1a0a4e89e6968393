"""What every command shares: messages on standard error, and faults as one line and an exit code."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from platformdirs import user_cache_path

from bids_prl import __version__
from bids_prl.errors import INTERRUPTED, IO_ERROR, OUT_OF_MEMORY, CannotCreateError, UsageError, UserError, suggestion

log = logging.getLogger("bids_prl")


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self.add_argument("--version", action="version", version=f"%(prog)s {__version__}")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")

    def read(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        """A mistyped option is named before the errors that it causes."""
        arguments = sys.argv[1:] if arguments is None else arguments
        known = list(self._option_string_actions)
        for option in (argument.partition("=")[0] for argument in arguments):
            if option.startswith("--") and option not in [*known, "--"]:
                raise UsageError(f"{option} is not an option. {suggestion(option, [k for k in known if '_' not in k])}")
        return self.parse_args(arguments)

    def add_resources(self) -> None:
        self.add_argument("--nprocs", type=_at_least(1), metavar="N", help="threads to use (default: all available)")
        self.add_argument(
            "--work-dir", type=Path, metavar="DIR", help="where to cache compiled code (default: the user's cache)"
        )


def _at_least(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return read


seed = _at_least(0)


def claim_resources(arguments: argparse.Namespace) -> int:
    """Point caches at --work-dir, before the libraries that read these variables load. Returns the thread count."""
    if arguments.work_dir:
        try:
            arguments.work_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CannotCreateError(
                f"--work-dir {arguments.work_dir}: {error.strerror}. Give a writable folder."
            ) from None
        os.environ.setdefault("TEMPLATEFLOW_HOME", str(user_cache_path("templateflow")))  # stays where it was
        for variable, name in (("BIDS_PRL_CACHE", "bids_prl"), ("NUMBA_CACHE_DIR", "numba"), ("XDG_CACHE_HOME", "")):
            os.environ[variable] = str(arguments.work_dir.absolute() / name)
    from joblib import cpu_count  # respects affinity and container limits

    return arguments.nprocs or cpu_count()


def exit_code_of(command: Callable[[], int | None]) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return command() or 0
    except UserError as error:
        log.error("%s", error)
        return error.exit_code
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return IO_ERROR
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        log.error(
            "%s%s. Check space and permissions, then run the same command to resume.", place, error.strerror or error
        )
        return IO_ERROR
    except MemoryError:
        log.error("Out of memory. Give the job more, or lower --nprocs, then run the same command to resume.")
        return OUT_OF_MEMORY
    except KeyboardInterrupt:
        log.error("Interrupted. Run the same command to resume.")
        return INTERRUPTED
    finally:
        log.removeHandler(handler)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: ") + record.getMessage()
