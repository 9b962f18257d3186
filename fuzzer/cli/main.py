"""The command line. Each command is a module of `commands`, with `configure` and `run`."""

from __future__ import annotations

import argparse
import difflib
import importlib
import io
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from fuzzer import COMMAND, __version__
from fuzzer.names import resolve
from fuzzer.reports.terminal import complain, say
from oracles.sandbox.installation import SetupError

COMMANDS = (
    "run",
    "replay",
    "reduce",
    "locate",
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


class _Paragraphs(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        paragraphs = re.split(r"\n\n|\n(?=Exit status:|Example:)", text.strip())
        return "\n\n".join(
            textwrap.fill(" ".join(one.split()), width, break_on_hyphens=False)
            for one in paragraphs
        )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(message)
        say(f"See: {self.prog} --help", stderr=True)
        self.exit(BAD_CALL)

    def reject(self, words: Sequence[str]) -> NoReturn:
        flags = [flag for action in self._actions for flag in action.option_strings]
        word, hint = words[0].partition("=")[0], ""
        if word in COMMANDS:
            hint = f"; the command comes first: {COMMAND} {word} ..."
        elif word.startswith("-") and (near := difflib.get_close_matches(word, flags, 1, 0.75)):
            hint = f"; did you mean {near[0]}?"
        self.error(f"unrecognized arguments: {' '.join(words)}{hint}")


def _parser() -> _Parser:
    parser = _Parser(
        prog=COMMAND,
        description="Find, reduce and replay bugs in Apache TVM. The default command is `run`.",
        epilog=f"Example: {COMMAND} --hours 8\n\nIts options: {COMMAND} run --help",
        formatter_class=_Paragraphs,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(parser=parser)
    commands = parser.add_subparsers(metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"fuzzer.cli.commands.{name}")
        about = (module.__doc__ or "").replace("python -m fuzzer", COMMAND)
        command = commands.add_parser(
            name,
            help=about.split("\n")[0],
            description=about,
            allow_abbrev=False,
            formatter_class=_Paragraphs,
        )
        command.set_defaults(run=module.run, parser=command)
        module.configure(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        if words[:1] == ["help"]:
            words = [*words[1:2], "--help"]
        if not words or (words[0].startswith("-") and words[0] not in _OWN_FLAGS):
            words.insert(0, "run")
        elif not words[0].startswith("-"):
            words[:1] = resolve("command", words[:1], COMMANDS)
        options, unknown = _parser().parse_known_args(words)
        if unknown:
            options.parser.reject(unknown)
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
