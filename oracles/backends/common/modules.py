"""Runs lines of source on a module, and checks the modules that come of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from itertools import count
from types import CodeType
from typing import Any

import tvm

from generators.graph.inference import infer
from generators.graph.program import Program
from oracles import catalogue
from oracles.backends.common import plugin, versions
from oracles.backends.common.errors import SCRIPT_NAME, failure_of
from oracles.backends.common.reading import leaves, shaped
from oracles.backends.common.recipe import Namespace, backend
from oracles.outcome import Failed, Failure

TYPE_CHANGED = "the type of the result changed"
INTERFACE_CHANGED = "main cannot be called as before"


@lru_cache(maxsize=512)
def _compiled(text: str) -> CodeType:
    return compile(text, SCRIPT_NAME, "exec")


def run_lines(lines: Sequence[str], namespace: Namespace, instruments: Sequence[Any] = ()) -> None:
    text = "\n".join(lines)
    if not instruments:
        return exec(_compiled(text), namespace)
    # A context does not inherit the instruments of the one around it.
    text = text.replace("PassContext(", "PassContext(instruments=instruments, ")
    namespace["instruments"] = list(instruments)
    with tvm.transform.PassContext(instruments=list(instruments)):
        exec(_compiled(text), namespace)


@cache
def imported(ir: str) -> Namespace:
    namespace: Namespace = {"PASSES": plugin.PASSES}
    run_lines(backend(ir).IMPORTS, namespace)
    return namespace


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def _static(dim: Any) -> int | None:
    """A cast has a `value` too: its operand."""
    return int(dim) if type(dim).__name__ == "IntImm" else None


def result_types(ir: str, module: Any) -> list[tuple[str, tuple[int | None, ...] | None]]:
    """The dtype and shape of each output of `main`. What is not static is None."""
    found = []
    for leaf in leaves(backend(ir).result_type(module)):
        shape = getattr(leaf, "shape", None)
        dims: Any = getattr(shape, "values", shape if isinstance(shape, Sized) else None)
        sizes = None if dims is None else tuple(map(_static, dims))
        found.append((versions.dtype_of(leaf) if hasattr(leaf, "dtype") else "", sizes))
    return found


def check_inference(program: Program, theirs: Sequence[tuple[str, Any]]) -> None:
    """A lowering may work out the right shape for itself, and so hide a wrong inferred one."""
    types = infer(program)
    for name, (_, shape) in zip(program.outputs, theirs, strict=False):
        if shape is not None and not _may_be_equal(shape, types[name].shape):
            right = list(types[name].shape)
            message = f"the inferred shape is {list(shape)} where {right} is expected"
            raise Failed(Failure("invalid-ir", message, "construct"))


def check_pass(program: Program, ir: str, name: str, before: Any, after: Any) -> None:
    entry = catalogue.entry_for(ir, name)
    try:
        backend(ir).assert_well_formed(after)
        if not (entry.convention or entry.call or backend(ir).is_called_alike(before, after)):
            raise Failed(Failure("invalid-ir", INTERFACE_CHANGED, "pass", name))
        types = list(map(backend(ir).result_type, (before, after)))
        if entry.hands_over or versions.is_equal(*types):
            return
        old, new = result_types(ir, before), result_types(ir, after)
    except Exception as error:
        raise Failed(replace(failure_of(error, "pass", name), kind="invalid-ir")) from None
    # A pass may learn or forget a size. It may not state another, unless that mends a wrong one.
    right = [(x.dtype, x.shape) for x in map(infer(program).__getitem__, program.outputs)]
    kept = _may_be_alike(old, new) or (not _may_be_alike(old, right) and _may_be_alike(new, right))
    first, second = (shaped(type_, count()) for type_ in types)
    if not kept or first != second:
        change = f"its tuples, from {first} to {second}" if kept else f"from {old} to {new}"
        message = f"{TYPE_CHANGED}: {change}"
        raise Failed(Failure("invalid-ir", message, "pass", name))


def _may_be_alike(first: Sequence[tuple[str, Any]], second: Sequence[tuple[str, Any]]) -> bool:
    return len(first) == len(second) and all(
        dtype == other_dtype and (shape is None or other is None or _may_be_equal(shape, other))
        for (dtype, shape), (other_dtype, other) in zip(first, second, strict=True)
    )


def _may_be_equal(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a is None or b is None or a == b for a, b in pairs)


@tvm.instrument.pass_instrument
class Watcher:
    """Notes each pass that changed the module, with the module before it and after it."""

    def __init__(self) -> None:
        self.changes: list[tuple[str, Any, Any]] = []
        # After an error, those that were running, each with what it was given.
        self.running: list[tuple[str, Any]] = []

    def run_before_pass(self, module: Any, info: Any) -> None:
        # Later passes change a module in place.
        self.running.append((str(info.name), module.clone()))

    def run_after_pass(self, module: Any, _info: Any) -> None:
        name, before = self.running.pop()
        if name != "InferType" and not versions.is_unchanged(before, module):
            self.changes.append((name, before, module.clone()))
