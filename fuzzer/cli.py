"""The command line. Each command is a module of `fuzzer.commands`, with `configure` and `run`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from fuzzer import __version__
from fuzzer.names import resolve
from fuzzer.terminal import complain
from oracles.sandbox.runner import SetupError

COMMANDS = (
    "run",
    "replay",
    "reduce",
    "check",
    "list",
    "show",
    "mark",
    "export",
    "report",
    "bisect",
    "doctor",
    "env",
)
BAD_CALL = 2
_OWN_FLAGS = ("-h", "--help", "--version")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m fuzzer",
        description="Find, reduce and replay bugs in Apache TVM. The default command is `run`.",
        epilog="Example: python -m fuzzer --hours 8. For its options: python -m fuzzer run --help",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"fuzzer.commands.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about.split("\n")[0], description=about, allow_abbrev=False
        )
        command.set_defaults(run=module.run)
        module.configure(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        if not words or (words[0].startswith("-") and words[0] not in _OWN_FLAGS):
            words.insert(0, "run")
        elif not words[0].startswith("-"):
            words[:1] = resolve("command", words[:1], COMMANDS)
        options = _parser().parse_args(words)
        status: int = options.run(options)
        return status
    except SetupError as error:
        complain(error)
    except BrokenPipeError:
        # The reader has gone. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(f"{error.filename or 'cannot go on'}: {error.strerror or error}")
    return BAD_CALL
