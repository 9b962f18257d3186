"""Reads the user's own programs, for `--around`, and cuts them into seeds."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fuzzer.checking.files import model_file
from fuzzer.checking.framework_subject import FrameworkSubject
from fuzzer.checking.subject import Doubt, Given
from fuzzer.feedback.spotting import MAX_CALLS, Seed
from generators.core.tensors import IllTyped
from oracles.config import Config
from oracles.languages import LANGUAGES
from oracles.model import PYTHON, ModelFile
from oracles.outcome import Failed
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner

_HARVEST = "oracles.backends.importers.harvest"
# Of a folder's files, only these are looked at.
_SUFFIXES = (".py", ".onnx", ".onnxtxt", ".pt2", ".relay")
MAX_FILES, MAX_SEEDS = 5000, 5000
# Each of a model's pieces overlaps the next by half, so that no short pattern is cut in all.
_PIECE_CALLS = 6
_PIECE_NODES = 2
_LOAD_SECONDS = 120.0


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Raises `SetupError`."""
    found: dict[Path, None] = {}
    for path in paths:
        if not path.is_dir():
            model_file(path, None)
            found[path] = None
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            found |= dict.fromkeys(Path(folder, n) for n in sorted(names) if n.endswith(_SUFFIXES))
            if len(found) > MAX_FILES:
                raise SetupError(f"--around: {path} has more than the limit of {MAX_FILES:,} files")
    if not found:
        raise SetupError(f"--around: no file there ends in {', '.join(_SUFFIXES)}")
    return list(found)


def _pieces(ir: str, program: Any) -> Iterator[Any]:
    grammar = LANGUAGES[ir].grammar
    listed = set(grammar.operators)
    known = [at for at, name in enumerate(program.operators) if name in listed]
    starts = range(0, len(known) - _PIECE_CALLS // 2, _PIECE_CALLS // 2)
    parts = [known] if len(known) <= MAX_CALLS else [known[at : at + _PIECE_CALLS] for at in starts]
    for part in parts:
        with suppress(IllTyped):
            piece = grammar.as_seed(grammar.only(program, part))
            if piece.operators:
                yield grammar.canonical(piece)[0]


@dataclass
class Harvest:
    runner: Runner
    # By `time.monotonic`: when to stop once there is a seed, and when to stop even without.
    deadline: float
    end: float
    # Those that the user named. A folder's other files are not run unless they hold TVMScript.
    named: Sequence[Path]
    seeds: dict[tuple[str, str], Seed] = field(default_factory=dict)
    sources: set[Path] = field(default_factory=set)
    # Why each file or definition gave no seed.
    skipped: list[str] = field(default_factory=list)
    is_cut_short: bool = False

    def read(self, files: Sequence[Path], seed: int) -> None:
        # Another seed gets to other files, if there is not time for all.
        for path in random.Random(seed).sample(files, len(files)):
            if self._is_over():
                return
            try:
                with self.runner.waiting(min(_LOAD_SECONDS, self._seconds_left())):
                    self._read(path, model_file(path, None))
            except SetupError as error:
                self.skipped.append(str(error))
            except (Failed, OSError) as error:
                why = error.failure.message if isinstance(error, Failed) else error.strerror
                self.skipped.append(f"{path}: {why}")
            # The next file is not to meet this one's imports.
            self.runner.recycle()
        self.is_cut_short |= self._seconds_left() <= 0

    def _seconds_left(self) -> float:
        return (self.deadline if self.seeds else self.end) - time.monotonic()

    def _is_over(self) -> bool:
        self.is_cut_short = self._seconds_left() <= 0 or len(self.seeds) >= MAX_SEEDS
        return self.is_cut_short

    def _read(self, path: Path, file: ModelFile) -> None:
        if obstacle := LANGUAGES[file.ir].obstacle(self.runner.build):
            raise SetupError(f"{path}: {obstacle}")
        harvest = self.runner.service(_HARVEST)
        if file.format == PYTHON and (count := harvest.count(file)):
            for index in range(count):
                try:
                    self._add(
                        path, file.ir, [] if self._is_over() else harvest.programs(file, index)
                    )
                except Failed as failed:
                    self.skipped.append(f"{path}: {failed.failure.message}")
            if "BlockBuilder(" in file.text:
                self.skipped.append(
                    f"{path}: beside TVMScript, what a BlockBuilder makes is not read"
                )
        elif path in self.named or path.suffix != ".py":
            if file.format.language:
                for piece in self._nodes(path, file):
                    self._add(path, file.format.language, [piece])
            model = self.runner.tvm.read_model(file)
            self._add(path, file.ir, [model if isinstance(model, str) else model.program])

    def _nodes(self, path: Path, file: ModelFile) -> Iterator[Any]:
        """A framework's model in its own language, a few nodes at a time, and cropped."""
        subject = FrameworkSubject(self.runner, file, Given(path))
        for start in range(max(1, subject.node_count - _PIECE_NODES + 1)):
            if self._is_over():
                return
            part = tuple(range(start, min(start + _PIECE_NODES, subject.node_count)))
            with suppress(Doubt, StopIteration):
                yield next(subject.in_language(Config(file.ir), part)).program

    def _add(self, path: Path, ir: str, programs: Sequence[Any]) -> None:
        """A string stands for a program that could not be read, and says why."""
        for program in programs:
            if isinstance(program, str):
                self.skipped.append(f"{path}: {program}")
                continue
            if not (pieces := list(_pieces(ir, program))):
                self.skipped.append(f"{path}: a function has no operator that can be drawn")
            for piece in pieces:
                self.seeds[ir, LANGUAGES[ir].grammar.fingerprint(piece)] = Seed(ir, "", piece)
                self.sources.add(path)
