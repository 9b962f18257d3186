"""What it takes to declare a pass."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from generators.core.bounds import STRICT, Accuracy
from generators.core.tensors import Inputs
from generators.graph.program import IRS, Program
from oracles.config import Config


@dataclass(frozen=True)
class Order:
    """Where a pass may stand among others."""

    # Passes that must have run before it, in this order.
    needs: tuple[str, ...] = ()
    # Those that need it do so for a few operators only, so the reducer may try without it.
    dispensable: bool = False
    # A pass that others need, and that must run again for them after this one.
    undoes: str = ""
    not_after: tuple[str, ...] = ()
    # Only passes that lower may follow it.
    final: bool = False
    # No other may come before or after it.
    alone: bool = False
    # It lowers, and may run only once. These passes of the build's own pipeline, itself the last,
    # are behind it, so the build skips them.
    supersedes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Condition:
    """The programs that a pass takes."""

    words: str = ""
    holds: Callable[[Program], bool] = lambda _program: True
    # Whether the function may still be called with these inputs afterwards.
    admits: Callable[[Program, Inputs], bool] = lambda _program, _inputs: True
    # The dtypes to draw, if it is choosy.
    dtypes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pass:
    name: str
    ir: str = IRS[0]

    # Source for the pass. It may use `{args}`, each argument by name, and `{weights}`, a dict of
    # the weights' values. By default `<ir>.transform.<name>({args})`.
    source: str = ""
    # What the source calls, if that is not TVM's alone.
    definitions: str = ""
    # More fields for the source, as plain data, given the program and the arguments by name.
    fields: Callable[..., Mapping[str, Any]] = lambda _program, **_args: {}
    # A name under `tvm` that it needs.
    requires: str = ""
    # If it is no pass of TVM's, but is run, judged and blamed as one: where TVM has that code.
    code: str = ""
    # The values to draw for each argument. A stored finding may name no others.
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # Source for a context that it must run under.
    under: str = ""
    # If the function is called differently afterwards: a line that adapts the list `args`, whose
    # first `{inputs}` items are not weights.
    convention: str = ""
    # Lines that must have run before the VM is made.
    before_run: str = ""
    # If another function is to be called afterwards: the lines from `args` to `result`.
    call: str = ""
    # Lines that follow each call. A script has them only if they are what fails.
    checks: str = ""
    # `main` no longer returns its results.
    hands_over: bool = False
    # It fuses the kernels, and schedules them for the target that its argument `target` names.
    schedules: bool = False
    # It changes types in the module that it is given, so it gets a copy.
    spoils_input: bool = False
    order: Order = Order()
    only_if: Condition = Condition()
    accuracy: Accuracy = STRICT

    # It is part of the build's own pipeline, and the build still works without it.
    optional: bool = False
    # It exposes faults of any operator's lowering, so the operators tell its faults apart.
    broad: bool = False
    # It has code for each of a few patterns, so the operators tell its wrong results apart.
    by_pattern: bool = False

    # False if it leaves kernels or callbacks, or changes only how the graph is compiled.
    screened: bool = True
    # It compiles code for itself, so it takes as long as a hundred other passes.
    slow: bool = False
    # The share of programs that it is tried on. Low for one that changes nearly every program.
    rate: float = 1.0
    # The grammar's features that give it work.
    features: tuple[str, ...] = ()


ON_CPU = 'tvm.target.Target("llvm")'
PASSES: dict[str, dict[str, Pass]] = {ir: {} for ir in IRS}
# The passes that are not exercised, each with the reason.
LEFT_OUT: dict[str, dict[str, str]] = {ir: {} for ir in IRS}
# The passes that only remove what is dead, repeated or renamed. Many others end by running them.
CLEANUPS: dict[str, tuple[str, ...]] = {}

_REBUILT = '''\
@relax.expr_functor.mutator
class Rebuilder(relax.PyExprMutator):
    """Takes each call apart and makes it again, as a pass that is written in Python does."""

    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        stated = call.ty_args if hasattr(call, "ty_args") else call.sinfo_args
        return relax.Call(call.op, call.args, call.attrs, stated)


def rebuilt(mod):
    mod["main"] = Rebuilder(mod).visit_expr(relax.utils.copy_with_new_vars(mod["main"]))
    return mod
'''
# Ways to copy a module. They are no passes of TVM's, but are run, judged and blamed as such.
ROUND_TRIPS = {
    entry.name: entry
    for entry in (
        Pass(
            "PrintThenParse",
            source="(lambda mod: tvm.script.from_source(mod.script(show_meta=True)))",
            broad=True,
        ),
        Pass(
            "SaveThenLoad",
            source="(lambda mod: tvm.ir.load_json(tvm.ir.save_json(mod)))",
            code="src/ir/",
            broad=True,
        ),
        Pass(
            "RebuildInPython",
            definitions=_REBUILT,
            source="rebuilt",
            code="src/relax/ir/py_expr_functor.cc",
            broad=True,
        ),
    )
}

# A plugin's pass may simplify algebra as TVM's own do, so it gets what they get.
_PLUGIN_ACCURACY = Accuracy(rounding=4, regroups=True, finite_only=True)


def declare(entry: Pass) -> None:
    if entry.name in PASSES[entry.ir]:
        raise ValueError(f"pass {entry.name} is declared twice")
    PASSES[entry.ir][entry.name] = entry


def leave_out(ir: str, reasons: Mapping[str, Sequence[str]]) -> None:
    LEFT_OUT[ir].update({name: reason for reason, names in reasons.items() for name in names})


def entry_for(ir: str, name: str) -> Pass:
    """A pass of the catalogue. Any other name stands for a pass of the plugin."""
    known = PASSES[ir].get(name) or ROUND_TRIPS.get(name)
    return known or Pass(name, ir, accuracy=_PLUGIN_ACCURACY)


def prerequisites(config: Config) -> set[str]:
    """The passes that one of its passes needs to have run before. Only graphs' passes state any."""
    entries = PASSES.get(config.ir, {})
    return {
        x for step in config.passes if step.name in entries for x in entries[step.name].order.needs
    }


def is_cheap(entry: Pass) -> bool:
    """Whether it and the passes that it needs take little time, and leave what can be screened."""
    chain = [entry_for(entry.ir, name) for name in (*entry.order.needs, entry.name)]
    return all(each.screened and not each.slow for each in chain)


def in_effect(ir: str, names: Sequence[str]) -> set[str]:
    """Of passes that have run in this order, those that no later one has undone."""
    done: set[str] = set()
    for name in names:
        done = done - {entry_for(ir, name).order.undoes} | {name}
    return done


def is_legal(program: Program, config: Config) -> bool:
    """Whether each pass of the configuration is used as its documentation says."""
    before: list[str] = []
    entries = [entry_for(config.ir, step.name) for step in config.passes]
    if len(entries) > 1 and any(entry.order.alone for entry in entries):
        return False
    for earlier, later in itertools.pairwise(entries):
        if earlier.order.final and later.name not in entries[-1].order.supersedes:
            return False
        if earlier.order.supersedes and earlier.name not in later.order.supersedes[:-1]:
            return False
    for entry in entries:
        needed = {
            name for name in entry.order.needs if not entry_for(config.ir, name).order.dispensable
        }
        ordered = needed <= in_effect(config.ir, before) and set(entry.order.not_after).isdisjoint(
            before
        )
        if not ordered or not entry.only_if.holds(program):
            return False
        before.append(entry.name)
    for step, entry in zip(config.passes, entries, strict=True):
        if entry.schedules and dict(step.args).get("target", "llvm") != config.target:
            return False
    return sum(bool(entry.convention or entry.hands_over) for entry in deciding_call(config)) <= 1


def deciding_call(config: Config) -> list[Pass]:
    """The configuration's passes, but for those whose convention a later one has taken over."""
    entries = [entry_for(config.ir, step.name) for step in config.passes]
    taken_over = {name for entry in entries if entry.convention for name in entry.order.needs}
    return [entry for entry in entries if entry.name not in taken_over]


def is_scheduled(config: Config) -> bool:
    """Whether the kernels have been fused and scheduled before the build."""
    by_pass = any(entry_for(config.ir, step.name).schedules for step in config.passes)
    return by_pass or bool(config.schedule)


def admits(program: Program, config: Config, inputs: Inputs) -> bool:
    return all(
        entry_for(config.ir, step.name).only_if.admits(program, inputs) for step in config.passes
    )


def skipped_by_build(config: Config) -> list[str]:
    """The passes of the build's own pipeline that must not run, or not again."""
    done = entry_for(config.ir, config.passes[-1].name).order.supersedes if config.passes else ()
    return list(dict.fromkeys([*(step.name for step in config.disabled), *done]))


def differentiates(config: Config) -> bool:
    entries = (PASSES.get(config.ir, {}).get(step.name) for step in config.passes)
    return any(entry and entry.accuracy.differentiates for entry in entries)
