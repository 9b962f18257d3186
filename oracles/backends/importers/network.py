"""What `check` needs of a framework's model. Each kind of file has a module that gives one."""

from __future__ import annotations

import importlib
import io
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeAlias

from generators.core.tensors import Array, Inputs, TensorType
from generators.model.program import Model
from oracles.model import TRIAL_SIZES, BadModel, ModelFile, Node, Part, Signature

Disturb: TypeAlias = Callable[[Array], Array]
# A float constant of up to this many elements may be a setting, such as a scale or an exponent.
LARGEST_SETTING = 8


class Network(ABC):
    # Who gives its right outputs. It may change once the model has been run.
    witness: str
    # Of one that was cut out: the place, in the whole, of the node that gives each output.
    makers: tuple[int, ...] = ()

    @abstractmethod
    def signature(self, file: ModelFile) -> Signature: ...

    @abstractmethod
    def outputs(self, inputs: Inputs, disturb: Disturb | None = None) -> list[Array]:
        """By the witness. Inputs and weights go through `disturb` first."""

    @abstractmethod
    def imported(self, ir: str, fixed: Mapping[str, TensorType] | None) -> tuple[Any, list[str]]:
        """TVM's module, and our name for each of its parameters. The inputs have the `fixed`
        types, or else those that the model states."""

    @abstractmethod
    def nodes(self, inputs: Inputs) -> list[Node]: ...

    @abstractmethod
    def cut(self, inputs: Inputs, part: Part) -> tuple[Network, Inputs]:
        """These nodes alone, and the operands that the witness gave them. Raises `BadModel`."""

    def dynamic_cut(self, inputs: Inputs, part: Part) -> tuple[Network, Inputs]:
        """For a framework whose `cut` fixes every dim, the same with the whole's dynamic dims."""
        return self.cut(inputs, part)

    def unbranched(self, inputs: Inputs) -> Network:
        """With the nodes of the branches that these inputs take, if the framework can list them."""
        return self

    @abstractmethod
    def as_model(self, inputs: Inputs) -> tuple[Model, Inputs, list[str]]:
        """In its language, with the importer's options. Raises if that cannot hold it."""


_opened: dict[str, Network] = {}


def network_of(file: ModelFile) -> Network:
    """The last one is kept. Raises `BadModel`."""
    if (key := f"{file.path} {file.entry} {os.stat(file.path).st_mtime_ns}") not in _opened:
        _opened.clear()
        with quietly():
            _opened[key] = importlib.import_module(file.format.opener).load(file)
    return _opened[key]


@contextmanager
def quietly() -> Iterator[None]:
    """Frameworks and importers warn and print as they go."""
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


def size_choices(
    dims: Mapping[str, Sequence[int | str] | None], file: ModelFile, usual: Mapping[str, int]
) -> list[dict[str, tuple[int, ...]]]:
    """The shapes of the inputs, for each choice of the sizes that are neither given nor `usual`."""
    symbols = list(dict.fromkeys(d for x in dims.values() for d in x or () if isinstance(d, str)))
    if unknown := set(file.sizes) - set(symbols):
        listed = ", ".join(symbols) or "none"
        raise BadModel(f"--dims: it has no dim {min(unknown)}; its symbolic dims are: {listed}")
    known, stated = dict(usual), {}
    for at, (name, shape) in enumerate(dims.items()):
        given = file.shapes.get(name, file.shapes.get(f"arr_{at}"))
        if shape is None and given is None:
            raise BadModel(f"the input {name} has no shape; give it with --inputs")
        stated[name] = own = (given or ()) if shape is None else shape
        known |= {d: size for d, size in zip(own, given or (), strict=False) if isinstance(d, str)}
    choices = []
    for trial in TRIAL_SIZES:
        sizes = {d: trial[at % len(trial)] for at, d in enumerate(symbols)} | known
        sizes |= file.sizes
        shapes = {
            name: tuple(sizes[d] if isinstance(d, str) else d for d in shape)
            for name, shape in stated.items()
        }
        choices += [shapes] * (shapes not in choices)
    return choices
