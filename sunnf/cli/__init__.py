"""
The ``sunnf`` command.

Each public module here is a subcommand. Its docstring is its help, ``configure(parser)`` adds its arguments, and
``run(args)`` does its work. It imports only the standard library until it runs.
"""

import argparse
import logging
import pkgutil
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

from sunnf._text import printable
from sunnf._version import __version__
from sunnf.exceptions import SunnfError

__all__ = ["add_commands", "build_parser", "main"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


def add_commands(commands: Any, prefix: str = "") -> None:
    """Add a subcommand to argparse's subparsers for each module here that is named ``<prefix><command>``."""
    for found in pkgutil.iter_modules(__path__):
        if match := re.fullmatch(f"{prefix}([a-z]+)", found.name):
            module = import_module(f"{__name__}.{found.name}")
            command = commands.add_parser(match[1], help=module.__doc__, description=module.__doc__)
            command.set_defaults(_run=module.run)
            module.configure(command)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the command and of every subcommand."""
    parser = _Parser(prog="sunnf", description="Coronal magnetic fields from solar magnetograms.")
    parser.add_argument("--version", action="version", version=f"sunnf {__version__}")
    add_commands(parser.add_subparsers(title="commands", metavar="COMMAND", required=True))
    return parser


def _say(kind: str, message: object) -> None:
    print(f"sunnf: {kind}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("sunnf"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("sunnf: %(message)s"))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status: 0 for success, 1 for an error, 2 for misuse, 130 for Ctrl-C."""
    # argparse takes -0.01/Mm for an option, unless it starts with a space.
    words = [re.sub(r"^(?=-\.?\d)", " ", str(word)) for word in (sys.argv[1:] if argv is None else argv)]
    try:
        args = build_parser().parse_args(words or ["--help"])
        with _messages_on_stderr():
            args._run(args)
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        _say("interrupted", "no finished result was lost. Run the same command again to go on.")
        return 130
    except BrokenPipeError:
        return 1
    except (SunnfError, OSError) as error:
        _say("error", error)
        return 1
    except MemoryError:
        _say("error", "Out of memory. Rebin or crop the input, or lower the height.")
        return 1
    return 0
