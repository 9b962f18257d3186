"""Follows a kernel through TVM's passes, keeping what each makes of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import tvm

from generators.kernel.ir import For, Kernel, View, walk
from generators.kernel.scalars import Unjudgeable
from oracles.backends.common import progress, versions
from oracles.backends.tir.reader import read
from oracles.backends.tir.recipe import name_of
from oracles.catalogue.tir_passes import LAST, LOWERED, PACKED
from oracles.outcome import Failure

_TRANSFORM = getattr(tvm, versions.TIR).transform


def _undefined(function: Any) -> float:
    """How many variables. A size counts, since only the arguments' shapes define it."""
    try:
        found = getattr(tvm, versions.TIR).analysis.undefined_vars(function.body, function.params)
    except Exception:
        # One is used before its definition.
        return math.inf
    return len(found)


def _is_parallel(node: Any) -> bool:
    return isinstance(node, For) and node.kind == "parallel"


def _is_built_otherwise(kernel: Kernel) -> bool:
    """Than it reads. A code generator ignores a flat view's offset, and nests no parallel loops."""
    return any(
        (isinstance(node, View) and node.buffer.offset is not None)
        or (_is_parallel(node) and any(map(_is_parallel, walk(node.body))))
        for node in walk(kernel)
    )


@dataclass
class Lowering:
    # The function as written, and after each pass that changed it, with that pass's name.
    functions: list[Any]
    names: list[str] = field(default_factory=lambda: [""])
    # After each pass, whether it changed anything or not.
    states: dict[str, Any] = field(default_factory=dict)
    # What stopped it.
    failure: Failure | None = None

    def note(self, name: str, module: Any) -> None:
        with suppress(KeyError, ValueError):
            self.states[name] = function = module["main"]
            if not versions.is_equal(self.functions[-1], function):
                self.functions.append(function)
                self.names.append(name)

    def kernel(self, at: int) -> Kernel | None:
        """None if it cannot be read, as none can whose arguments have been packed."""
        with suppress(Unjudgeable):
            if self.names[at] == LAST and LOWERED in self.states:
                kernel = read(self._unpacked_last())
            elif PACKED in self.names[: at + 1]:
                return None
            else:
                kernel = read(self.functions[at])
            is_flat = "FlattenBuffer" in self.names[: at + 1]
            return None if is_flat and _is_built_otherwise(kernel) else kernel
        return None

    def unscoping(self) -> str:
        """The pass since which a variable is used outside its scope, if any."""
        at_first = _undefined(self.functions[0])
        # TVM also counts a virtual thread, and the loop variable that a pragma names. Our reader
        # takes those, and no variable that is really out of scope.
        for at in reversed(range(len(self.functions))):
            if _undefined(self.functions[at]) <= at_first or self.kernel(at):
                return "".join(self.names[at + 1 : at + 2])
        return ""

    def _unpacked_last(self) -> Any:
        """The last pass treats an expression alike before its function's arguments are packed."""
        before = self.functions[self.names.index(PACKED) - 1]
        progress.enter("screen")
        try:
            return _TRANSFORM.LowerIntrin()(tvm.IRModule({"main": before}))["main"]
        except Exception:
            raise Unjudgeable from None


@tvm.instrument.pass_instrument
class Follower:
    """Says which pass is running, should the process die, and tells `note` what each has made."""

    def __init__(self, note: Callable[[str, Any], None] | None, added: dict[str, str]) -> None:
        """`added` has, by state, the name under which the passes that follow it count."""
        self.note, self.added = note, added
        self.within = ""

    def run_before_pass(self, _module: Any, info: Any) -> None:
        progress.enter("build", self._name(info))

    def _name(self, info: Any) -> str:
        name = str(info.name)
        ours = name.startswith(("tir.", "tirx.", "s_tir.")) and not self.within
        return name_of(name) if ours else self.within

    def run_after_pass(self, module: Any, info: Any) -> None:
        if self.note and not self.within and (name := self._name(info)):
            self.note(name, module)
        if not self.within:
            self.within = self.added.get(self._name(info), "")
            progress.enter("build", self.within)


@tvm.instrument.pass_instrument
class AfterAdded:
    """Comes behind the instrument that adds a pass, and ends that pass's turn."""

    def __init__(self, follower: Any) -> None:
        self.follower = follower

    def run_after_pass(self, module: Any, info: Any) -> None:
        follower = self.follower
        if follower.within and name_of(str(info.name)) in follower.added:
            name, follower.within = follower.within, ""
            if follower.note:
                follower.note(name, module)


def lower(module: Any, target: Any) -> None:
    """Every pass of the build, and no code generator."""
    target = target.with_host(target)
    if versions.TIR == "tir":
        module = tvm.lower(module)
        for name in ("driver.mixed_mod_passes", "driver.host_mod_passes"):
            module = tvm.get_global_func(name)(module, target)(module)
        return
    pipeline, finish, _ = tvm.tirx.get_tir_pipeline("default")
    finish()(pipeline(_TRANSFORM.BindTarget(target)(module)))
