"""A user's model: what goes to the process that holds TVM, and what comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from generators.core.tensors import Inputs, Shape, TensorType
from generators.graph.program import Program


@dataclass(frozen=True)
class Format:
    name: str
    # Those that can read it, the usual one first.
    irs: tuple[str, ...]
    # The sandbox's module that opens a framework's model. Empty for TVM's own IRs.
    opener: str = ""
    # The language of findings in its importer.
    language: str = ""
    # How to print a module with its constants.
    printer: str = ""


_OPENERS = "oracles.backends.checking"
PYTHON = Format("TVMScript", ("relax",), printer="mod.script(show_meta=True)")
RELAY_TEXT, RELAY_PYTHON = (
    Format(name, ("relay",), printer="mod.astext(show_meta_data=True)")
    for name in ("Relay text", "Python that builds Relay")
)
ONNX, ONNX_TEXT = (
    Format(name, ("relax", "relay"), f"{_OPENERS}.onnx_file", "onnx")
    for name in ("ONNX", "ONNX text")
)
PT2, TORCH_PYTHON = (
    Format(name, ("relax",), f"{_OPENERS}.torch_file", "torch")
    for name in ("an exported program", "Python that exports a program")
)

# The places of some of a model's nodes, in order. They run on the witness's own operands.
Part: TypeAlias = tuple[int, ...]
# Tried in turn for the dims that the user did not give. The first are the grammar's own.
TRIAL_SIZES = ((7, 11, 5, 3), (8,), (32,), (1,))


class BadModel(Exception):
    """The message says what is wrong with the file, and where."""


@dataclass(frozen=True)
class ModelFile:
    path: str
    format: Format
    ir: str
    # With the lines where they are in the file. Empty for a binary file.
    text: str = ""
    # The module or function to check, where there are several.
    entry: str = ""
    # What the user gave: the sizes of symbolic dims, and the shapes of inputs.
    sizes: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    # Parts are cut out by `Network.dynamic_cut`.
    dynamic_parts: bool = False
    # Its nodes are counted with the branch that each `If` takes in the place of that `If`.
    unbranched: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    # With every dim a number. As a whole it may exceed the limits of a program.
    program: Program
    # The same with symbolic dims, where the grammar can say that.
    symbolic: Program | None
    # The user's name for each parameter. Other parameters stand in for results that were left out.
    names: Mapping[str, str]
    # The size that each of the user's symbolic dims has in `program`.
    sizes: Mapping[str, int]
    # What could not be checked, each as a sentence.
    notes: tuple[str, ...]
    # It takes and gives what the user's function does, so the two can be compared.
    whole: bool
    # It holds a kernel that was written for the CPU, and is not for TVM to schedule.
    scheduled: bool
    # The user's name for the first result of each call, where there is one.
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Signature:
    """Of a framework's model."""

    # The inputs at each choice of sizes for the symbolic dims, the best first.
    choices: tuple[Mapping[str, TensorType], ...]
    # Values that came with the file.
    examples: Inputs
    outputs: tuple[str, ...]
    nodes: int
    # TVM's importer is not told the size of some dim.
    dynamic: bool
    # Sentences on what the file holds beyond what is checked.
    unchecked: tuple[str, ...] = ()
    # The importer's options that bring in the user's own code.
    own_options: tuple[str, ...] = ()
    # For dynamic dims that have the sizes of `examples`, others that the model admits.
    other_sizes: Mapping[str, int] = field(default_factory=dict)
    # It has dynamic dims, which a part loses unless it is asked to keep them.
    parts_lose_dims: bool = False
    # Its inputs decide which of its nodes run.
    branches: bool = False


@dataclass(frozen=True)
class Node:
    """One of a user's nodes, in their own words."""

    name: str
    op: str
    attributes: str
    operands: str
    # The places of the nodes that it takes operands from.
    sources: tuple[int, ...]
    # The same for nodes that TVM treats alike.
    kind: str
    # It depends on the elements of no input, so the importer works it out for itself.
    folded: bool = False
