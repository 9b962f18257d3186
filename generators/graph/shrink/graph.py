"""Candidates with fewer or plainer calls."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from generators.core.tensors import IllTyped
from generators.graph import edits
from generators.graph.inference import infer
from generators.graph.operator import OPERATORS
from generators.graph.program import Call, Program
from generators.graph.shrink.order import FILLERS
from generators.graph.shrink.repair import repaired


def with_call(program: Program, index: int, call: Call) -> Program:
    return replace(program, calls=(*program.calls[:index], call, *program.calls[index + 1 :]))


def _returning(program: Program, outputs: Collection[str]) -> Program:
    nested = program.nested_outputs and len(outputs) > 1
    return replace(program, outputs=tuple(outputs), nested_outputs=nested)


def only(program: Program, kept: Collection[int]) -> Program:
    """Just these calls. What they took from the others becomes an input. Raises `IllTyped`."""
    rest = edits.cut(program, [index for index in range(len(program.calls)) if index not in kept])
    defined = {name for call in rest.calls for name in call.results}
    outputs = [name for name in program.outputs if name in defined] + list(edits.loose_ends(rest))
    return edits.pruned(_returning(rest, dict.fromkeys(outputs)))


def fewer_outputs(program: Program) -> Iterator[Program]:
    outputs = program.outputs
    for name in outputs:
        yield edits.pruned(_returning(program, [name]))
    yield edits.pruned(program)
    for index in range(len(outputs) if len(outputs) > 2 else 0):
        yield edits.pruned(_returning(program, outputs[:index] + outputs[index + 1 :]))


def fewer_calls(program: Program) -> Iterator[Program]:
    """Remove runs of calls, from halves down to single ones."""
    count = len(program.calls)
    width = (count + 1) // 2
    while width:
        for start in range(0, count, width):
            gone = range(start, min(start + width, count))
            with suppress(IllTyped):
                yield only(program, [index for index in range(count) if index not in gone])
                yield edits.pruned(edits.cut(program, gone))
        width = 0 if width == 1 else (width + 1) // 2
    # A bug may need a result to be used, or to be an output, whatever that is.
    for call in program.calls:
        for name in call.results:
            yield edits.pruned(_returning(program, [name]))


def bypassed_calls(program: Program) -> Iterator[Program]:
    """Use an operand in place of a result."""
    for index, call in reversed(list(enumerate(program.calls))):
        rest = replace(program, calls=program.calls[:index] + program.calls[index + 1 :])
        swaps = [dict.fromkeys(call.results, arg) for arg in dict.fromkeys(call.args)]
        if len(call.args) == len(call.results) > 1:
            swaps.insert(0, dict(zip(call.results, call.args, strict=True)))
        for swap in swaps:
            yield repaired(edits.pruned(edits.substitute(rest, swap)))


def plainer_operators(program: Program) -> Iterator[Program]:
    types = infer(program)
    for index, call in enumerate(program.calls):
        if len(call.results) == 1:
            unary, binary = FILLERS
            forms: list[tuple[str, tuple[str, ...]]] = [(unary, (arg,)) for arg in call.args]
            forms += [
                (binary, call.args[:2]),
                (binary, call.args[:1] * 2),
                (binary, call.args[-2:]),
            ]
            for op, args in forms:
                plain = replace(call, op=op, args=args, attrs={})
                yield repaired(edits.pruned(with_call(program, index, plain)))
            # Most ways of making a view are one to the compiler.
            result = types[call.results[0]]
            if call.args and types[call.args[0]].size == result.size and not program.symbols:
                plain = replace(
                    call, op="reshape", args=call.args[:1], attrs={"shape": result.shape}
                )
                yield edits.pruned(with_call(program, index, plain))
        elif call.args:
            plain = replace(call, op="tuple", args=call.args[:1] * len(call.results))
            plain = replace(plain, attrs=OPERATORS["tuple"].attrs)
            yield repaired(edits.pruned(with_call(program, index, plain)))


def around_dead_calls(program: Program, fillers: bool) -> Iterator[Program]:
    """A bug may need a result that nothing uses, which every other reduction would drop."""
    if not (dead := [name for name in edits.loose_ends(program) if name not in program.outputs]):
        return
    whole = replace(program, outputs=(*program.outputs, *dead))
    for reduction in (fewer_calls, bypassed_calls, *[plainer_operators] * fillers):
        for candidate in reduction(whole):
            if outputs := [name for name in candidate.outputs if name not in dead]:
                yield _returning(candidate, outputs)


def fewer_parameters(program: Program) -> Iterator[Program]:
    """Of the unused ones that define a symbol, one is enough."""
    used = edits.used_names(program)
    for name in (param.name for param in program.params if param.name not in used):
        yield replace(program, params=tuple(x for x in program.params if x.name != name))


def fewer_operands(program: Program) -> Iterator[Program]:
    for index, call in enumerate(program.calls):
        for at in range(len(call.args) if len(call.args) > 1 else 0):
            args, results = call.args[:at] + call.args[at + 1 :], call.results
            if call.op == "tuple":
                results = results[:at] + results[at + 1 :]
            shorter = with_call(program, index, replace(call, args=args, results=results))
            with suppress(KeyError):
                yield repaired(edits.pruned(shorter))
    types = infer(program)
    names = [param.name for param in program.params]
    for at, name in enumerate(names):
        for earlier in names[:at]:
            if types[earlier] == types[name]:
                yield edits.without_unused_leaves(edits.substitute(program, {name: earlier}))
            elif types[earlier].dtype == types[name].dtype:
                # An operand that has shrunk by broadcasting would pass for one that must.
                small, large = sorted((earlier, name), key=lambda each: types[each].size)
                yield edits.without_unused_leaves(edits.substitute(program, {small: large}))
