"""A kernel part of the way through a schedule, with the source that took it there."""

from __future__ import annotations

import keyword
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tvm

from generators.core.source import literal
from generators.kernel.schedules.nest import Nest, distinct
from generators.kernel.schedules.primitives import TE, Args
from oracles.backends.common.errors import SCRIPT_NAME

# Blocks take on the names of the program's values, which change as it shrinks.
_VALUE_NAME = re.compile(r"^.*?(?=red(_|$))|(?<![A-Za-z\d])(?:[xwcvt]\d+|[lg]v\d*)_|_\d+$")
_RESERVED = ("sch", "s", "te", "tvm", "kernel", "tensors", "require", "copy", "parts")


class DoesNotApply(Exception):
    """The kernel has no such block or loop, or the step would change how it is called."""


@dataclass(frozen=True)
class Place:
    """A block or stage as source, and TVM's names for its loops."""

    source: str
    loops: Sequence[str]
    loops_source: str


def accessed(regions: Any, index: int) -> Any:
    if index >= len(regions):
        raise DoesNotApply(f"the block has no access {index}")
    return regions[index]


def loop_labels(names: Sequence[str]) -> list[str]:
    labels: list[str] = []
    for name in names:
        name = re.sub(r"\.outer\b", "_0", re.sub(r"\.inner\b", "_1", name))
        labels.append(distinct(re.sub(r"\W", "_", name) or "loop", labels))
    return labels


def _variable(label: str) -> str:
    name = label.replace("'", "_")
    usable = name.isidentifier() and not keyword.iskeyword(name) and name not in _RESERVED
    return name if usable else f"loop_{name}"


class State(ABC):
    # The last line of the function that schedules a kernel.
    result: str
    # Its first lines, which define what `checks` calls.
    helpers: Sequence[str] = ()

    def __init__(self, first_line: str, **names: Any) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {"tvm": tvm, "te": tvm.te, **names}
        # What identifies each block in TVM, by its label.
        self.labels: dict[str, Any] = {}
        self._bound = ""
        self._run([first_line])
        for key, name in self.blocks().items():
            plain = re.sub(r"\W", "_", _VALUE_NAME.sub("", name)) or "block"
            self.labels[distinct(plain, self.labels)] = key

    @abstractmethod
    def blocks(self) -> dict[Any, str]:
        """The name of each block that a step can address, by what identifies it."""

    @abstractmethod
    def place(self, key: Any) -> Place: ...

    @abstractmethod
    def call(self, name: str, key: Any, args: Args, sources: dict[str, str]) -> str:
        """The lines for one step, given the source of each of its arguments."""

    @abstractmethod
    def nest(self) -> Nest:
        """Raises if TVM finds the schedule invalid only now."""

    def checks(self, args: Args) -> list[str]:
        """Lines that fail, and not as a refusal does, on a TVM that lacks a block of this step."""
        return []

    def _run(self, lines: Sequence[str]) -> None:
        exec(compile("\n".join(lines), SCRIPT_NAME, "exec"), self.scope)
        self.lines += lines

    def _key(self, label: str) -> Any:
        if label not in self.labels:
            raise DoesNotApply(f"there is no block {label}")
        return self.labels[label]

    def source(self, name: str, args: Args) -> list[str]:
        """The lines for a step that has been checked against the table. Raises `DoesNotApply`."""
        key = self._key(args["block"])
        owner = self.place(self._key(args.get("at", args["block"])))
        sources = {name: literal(value) for name, value in args.items()}
        sources |= {"block": self.place(key).source, "at": owner.source}
        lines = []
        if wanted := args.get("loops") or ([args["loop"]] if "loop" in args else []):
            labels = loop_labels(owner.loops)
            if missing := [loop for loop in wanted if loop not in labels]:
                raise DoesNotApply(f"there is no loop {missing[0]}")
            sources["loop"] = sources["loops"] = ", ".join(map(_variable, wanted))
            variables = ", ".join(map(_variable, labels)) if labels[1:] else f"({sources['loop']},)"
            if (binding := f"{variables} = {owner.loops_source}") != self._bound:
                lines.append(binding)
        return [*lines, *self.call(name.removeprefix(TE), key, args, sources).split("\n")]

    def apply(self, name: str, args: Args) -> None:
        """Raises whatever TVM refuses it with, and is then of no more use."""
        lines = self.source(name, args)
        self._run(lines)
        name = name.removeprefix(TE)
        keeps_loops = name in ("parallel", "vectorize", "unroll", "bind")
        self._bound = (lines[0] if lines[1:] else self._bound) if keeps_loops else ""
        present = self.blocks()
        new = [key for key in present if key not in self.labels.values()]
        if new and self.labels[args["block"]] not in present:
            # As when a reduction becomes its initialisation and its update.
            self.labels[args["block"]] = new.pop()
        self.labels = {label: key for label, key in self.labels.items() if key in present}
        for key in new:
            self.labels[distinct(f"{args['block']}.{name}", self.labels)] = key
