"""Writes a program as Python that builds a Relay module."""

from __future__ import annotations

from generators.inference import Types, infer
from generators.operator import literal
from generators.operators import OPERATORS
from generators.program import Call, Program
from oracles.backends.source import ModuleSource, Unsupported, gives_tuple, use_of


def _binding(call: Call, types: Types) -> list[str]:
    if call.op == "if":
        return [f"{call.results[0]} = relay.If({', '.join(call.args)})"]
    name = f"{call.results[0]}_all"
    if call.op == "tuple":
        fields = [f"{v} = relay.TupleGetItem({name}, {i})" for i, v in enumerate(call.results)]
        return [f"{name} = relay.Tuple([{', '.join(call.args)}])", *fields]
    spelling, use = OPERATORS[call.op].relay, use_of(call, call.args, types)
    text = use.format(spelling) if isinstance(spelling, str) else spelling and spelling(use)
    if not text:
        raise Unsupported(f"Relay has no such form of {call.op}")
    if not gives_tuple(call, types):
        return [f"{call.results[0]} = {text}"]
    return [f"{name} = {text}", *(f"{v} = {name}[{i}]" for i, v in enumerate(call.results))]


def relay_source(program: Program) -> ModuleSource:
    if program.symbols:
        raise Unsupported("Relay has no symbolic dims")
    types = infer(program)
    lines = [
        f'{p.name} = relay.var("{p.name}", shape={literal(p.shape)}, dtype={literal(p.dtype)})'
        for p in program.params
    ]
    lines += [
        f"{c.name} = relay.const({c.name}_data, {literal(c.type.dtype)})" for c in program.constants
    ]
    lines += [line for call in program.calls for line in _binding(call, types)]
    outputs = program.outputs
    body = outputs[0] if len(outputs) == 1 else f"relay.Tuple([{', '.join(outputs)}])"
    params = ", ".join(param.name for param in program.params)
    lines.append(f"Module = tvm.IRModule.from_expr(relay.Function([{params}], {body}))")
    return ModuleSource("\n".join(lines), {f"{c.name}_data": c.value for c in program.constants})
