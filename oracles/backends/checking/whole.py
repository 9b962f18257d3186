"""What `check` calls in the process that holds TVM, to build a model just as it was given.

Where a function takes a `part`, None is the whole model. One that returns text in place of its
result says why there is none.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from generators.core.disturbing import disturbed
from generators.core.tensors import Array, Inputs, type_of
from generators.graph.program import Param, Program
from generators.model.program import Model
from oracles.backends.common import progress
from oracles.backends.common.errors import failure_of, message_of
from oracles.backends.common.modules import imported, run_lines
from oracles.backends.common.targets import recipe_for
from oracles.backends.importers import loading
from oracles.backends.importers.declining import judged
from oracles.backends.importers.network import Network, network_of, quietly
from oracles.config import Config
from oracles.model import BadModel, ModelFile, Node, Part, Signature
from oracles.outcome import IMPORT, Outcome

A = ParamSpec("A")
R = TypeVar("R")
# Only the lines that build are taken from its recipe.
_ANY_PROGRAM = Program((Param("x0", (), "float32"),), (), (), ("x0",))
_last_cut: dict[Any, tuple[Network, Inputs]] = {}


def _or_why(function: Callable[A, R]) -> Callable[A, R | str]:
    @wraps(function)
    def guarded(*args: A.args, **keywords: A.kwargs) -> R | str:
        try:
            with quietly():
                return function(*args, **keywords)
        except Exception as error:
            return str(error) if isinstance(error, BadModel) else message_of(error)

    return guarded


def _of_nodes(file: ModelFile, inputs: Inputs) -> Network:
    return network_of(file).unbranched(inputs) if file.unbranched else network_of(file)


def _cut(file: ModelFile, inputs: Inputs, part: Part | None) -> tuple[Network, Inputs]:
    if part is None:
        return network_of(file), inputs
    network = _of_nodes(file, inputs)
    digest = hashlib.sha256(b"".join(array.tobytes() for array in inputs.values())).digest()
    if (key := (network, digest, part, file.dynamic_parts)) not in _last_cut:
        _last_cut.clear()
        _last_cut[key] = (network.dynamic_cut if file.dynamic_parts else network.cut)(inputs, part)
    return _last_cut[key]


@_or_why
def signature(file: ModelFile) -> Signature:
    return network_of(file).signature(file)


@_or_why
def witness(
    file: ModelFile, inputs: Inputs, part: Part | None, seed: int | None = None
) -> tuple[str, list[Array]]:
    """Its name and its outputs. With a seed, those on disturbed inputs and weights."""
    network, inputs = _cut(file, inputs, part)
    disturb = None if seed is None else partial(disturbed, rng=np.random.default_rng(seed))
    outputs = network.outputs(inputs, disturb)
    return network.witness, outputs


@_or_why
def nodes(file: ModelFile, inputs: Inputs) -> list[Node]:
    return _of_nodes(file, inputs).nodes(inputs)


@_or_why
def makers(file: ModelFile, inputs: Inputs, part: Part) -> tuple[int, ...]:
    return _cut(file, inputs, part)[0].makers


@_or_why
def as_model(file: ModelFile, inputs: Inputs, part: Part) -> tuple[Model, Inputs, list[str]]:
    network, inputs = _cut(file, inputs, part)
    return network.as_model(inputs)


@_or_why
def as_graph(file: ModelFile, inputs: Inputs, part: Part) -> tuple[Program, Inputs]:
    """What the importer makes of it."""
    network, inputs = _cut(file, inputs, part)
    module, names = network.imported(file.ir, {name: type_of(x) for name, x in inputs.items()})
    draft = loading.reader_of(file).read(module, names, file, {})
    if not draft.whole:
        raise BadModel(" ".join(draft.sentences()))
    return draft.program, {ours: inputs[theirs] for ours, theirs in draft.names.items()}


def run(
    file: ModelFile,
    config: Config,
    inputs: Inputs | None,
    part: Part | None = None,
    fixed: bool = False,
) -> Outcome:
    """With no inputs it is only built. If `fixed`, the importer is told the inputs' shapes."""
    reader = loading.reader_of(file)
    try:
        progress.enter("construct")
        if file.format.opener:
            with quietly():
                network, inputs = _cut(file, inputs or {}, part)
                types = {name: type_of(array) for name, array in inputs.items()}
                progress.enter(IMPORT)
                module, names = network.imported(file.ir, types if fixed else None)
        else:
            module, names = loading.load(file)
        progress.enter("build")
        module, executor = reader.ready_to_build(module)
        recipe = recipe_for(_ANY_PROGRAM, replace(config, executor=executor), True)
        namespace = {**imported(file.ir), "mod": module}
        params = list(module["main"].params)
        del module
        run_lines([*recipe.preamble, *recipe.build], namespace)
        if inputs is None or not recipe.call:
            return Outcome()
        progress.enter("run")
        arguments = dict(zip(names, params, strict=True))
        return Outcome([_flattened(reader.call(namespace, arguments, inputs, file.sizes))])
    except Exception as error:
        return Outcome(failure=judged(error, failure_of(error, *progress.current)))


def _flattened(value: Any) -> list[Array]:
    """A shape counts as a tensor of int64."""
    if hasattr(value, "numpy"):
        # Some releases give the bits of a bfloat16 as an integer.
        return [value.numpy().view("bfloat16") if value.dtype == "bfloat16" else value.numpy()]
    if isinstance(value, int | float):
        return [np.array(value)]
    if "Shape" in type(value).__name__:
        return [np.array(list(value), "int64")]
    return [] if value is None else [array for field in value for array in _flattened(field)]
