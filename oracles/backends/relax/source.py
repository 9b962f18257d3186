"""Writes a program as TVMScript that every supported release parses."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from generators.core.source import indented, literal, short_list, tuple_of
from generators.core.tensors import Array
from generators.graph.inference import infer, restated, symbolic_shapes
from generators.graph.opaque import is_opaque
from generators.graph.operator import OPERATORS
from generators.graph.program import Call, Program
from generators.graph.structure import Branch, Group, Statement, calls_in, groups
from oracles.backends.common.opaque_source import relax_splice
from oracles.backends.common.source import ModuleSource, bare_dims, gives_tuple, use_of
from oracles.backends.common.written_source import relax_text
from oracles.backends.relax.calls import spell

_MAX_INLINE = 8


def source(program: Program) -> ModuleSource:
    if program.written:
        return ModuleSource(relax_text(program.written.text), {})
    return _Writer(program).module()


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.types, self.shapes = infer(program), symbolic_shapes(program)
        self.restated = restated(program, self.shapes)
        self.constants = {constant.name: constant.value for constant in program.constants}
        self.arrays: dict[str, Array] = {}
        # Private functions, by their text with the names taken out: equal ones are shared.
        self.functions: dict[str, tuple[str, list[str]]] = {}
        self.counter = itertools.count()

    def module(self) -> ModuleSource:
        program = self.program
        body = [line for group in groups(program) for line in self.group(group)]
        results = [self.operand(name) for name in program.outputs]
        if program.nested_outputs:
            results = [results[0], tuple_of(results[1:])]
        head = ["cls = Module"] if self.functions else []
        if program.weights:
            count = len(program.params) - len(program.weights)
            head.insert(0, f'R.func_attr({{"num_input": {count}}})')
        params = ", ".join(f"{p.name}: {self.annotation(p.name, True)}" for p in program.params)
        body = [*self.declarations(), *head, *body, f"return {_packed(results)}"]
        lines = [line for _, function in self.functions.values() for line in [*function, ""]]
        lines += ["@R.function", f"def main({params}):", *indented(body)]
        text = "\n".join(["@I.ir_module", "class Module:", *indented(lines)])
        return ModuleSource(text, self.arrays)

    def declarations(self) -> list[str]:
        return [f"{symbol} = T.int64()" for symbol in self.program.symbols]

    def annotation(self, name: str, quoted: bool = False) -> str:
        shape = self.shapes[name]
        dims = [literal(dim) for dim in shape] if quoted else bare_dims(shape)
        return f"R.Tensor({tuple_of(dims)}, {literal(self.types[name].dtype)})"

    def operand(self, name: str) -> str:
        if (array := self.constants.get(name)) is None:
            return name
        dtype = literal(array.dtype.name)
        if 0 < array.size <= _MAX_INLINE and array.dtype.name != "uint64":
            return f"R.const({short_list(array)}, {dtype})"
        self.arrays[name] = array
        return f"R.const({name}, {dtype})"

    def temporary(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self.counter)}"

    def used_outside(self, calls: Sequence[Call]) -> list[str]:
        inside = {name for call in calls for name in call.results}
        others = (c for c in self.program.calls if inside.isdisjoint(c.results))
        used = {*self.program.outputs, *(arg for call in others for arg in call.args)}
        return [name for call in calls for name in call.results if name in used]

    def group(self, group: Group) -> list[str]:
        if group.region.is_function:
            return self.function(group)
        return self.block(group.statements, group.region.kind == "dataflow")

    def block(self, statements: Sequence[Statement], dataflow: bool) -> list[str]:
        lines: list[str] = []
        # An `if` may not stand in a dataflow block.
        for _, run in itertools.groupby(statements, type):
            items = list(run)
            calls = [item for item in items if isinstance(item, Call)]
            bindings = [line for call in calls for line in self.binding(call)]
            outputs = self.used_outside(calls)
            lines += _dataflow(bindings, outputs) if dataflow and outputs else bindings
            for item in items:
                lines += self.branch(item, dataflow) if isinstance(item, Branch) else []
        return lines

    def branch(self, branch: Branch, dataflow: bool) -> list[str]:
        condition, *values = map(self.operand, branch.call.args)
        then, otherwise = (
            indented([*self.block(arm, dataflow), f"{branch.call.results[0]} = {value}"])
            for arm, value in zip(branch.arms, values, strict=True)
        )
        return [f"if {condition}:", *then, "else:", *otherwise]

    def binding(self, call: Call) -> list[str]:
        args, lines = [self.operand(arg) for arg in call.args], []
        for at, arg in enumerate(call.args):
            if "named-constants" in call.region.flags and arg in self.constants:
                name = self.temporary()
                lines.append(f"{name} = {args[at]}")
                args[at] = name
        return [*lines, *self.call(call, args)]

    def call(self, call: Call, args: list[str]) -> list[str]:
        if is_opaque(call.op):
            splice = relax_splice(call, args, self.temporary)
            self.functions |= {name: (name, lines) for name, lines in splice.kernels.items()}
            return splice.bindings
        if call.op == "match_cast":
            return self.match_cast(call, args[0])
        if call.op == "tuple":
            name = self.temporary()
            if not call.attrs["nested"]:
                return [f"{name} = {tuple_of(args)}", *_unpacked(name, call.results)]
            return [f"{name} = ({tuple_of(args)},)", *_unpacked(f"{name}[0]", call.results)]
        text = spell(call.op, use_of(call, args, self.types))
        lines = []
        if "named-tuples" in call.region.flags and (fields := OPERATORS[call.op].packed(args)):
            name = self.temporary()
            lines.append(f"{name} = {tuple_of(fields)}")
            text = text.replace(f"[{', '.join(fields)}]", name, 1)
        values = [text]
        if gives_tuple(call, self.types):
            name = self.temporary()
            lines.append(f"{name} = {text}")
            values = [f"{name}[{i}]" for i in range(len(call.results))]
        for result, value in zip(call.results, values, strict=True):
            if result in self.restated:
                value = f"R.match_cast({value}, {self.annotation(result)})"
            lines.append(f"{result} = {value}")
        return lines

    def match_cast(self, call: Call, value: str) -> list[str]:
        tensor, through = self.types[call.results[0]], call.attrs["through"]
        dtype = literal(tensor.dtype)
        lines = []
        if through != "same":
            dims = [self.temporary("d") for _ in tensor.shape] if through == "symbols" else []
            lines += [f"{dim} = T.int64()" for dim in dims]
            loose = {
                "symbols": f"{tuple_of(dims)}, {dtype}",
                "unknown-shape": f"ndim={tensor.rank}, dtype={dtype}",
                "unknown-rank": f"dtype={dtype}",
            }[through]
            name = self.temporary()
            lines.append(f"{name} = R.match_cast({value}, R.Tensor({loose}))")
            value = name
        result = call.results[0]
        return [*lines, f"{result} = R.match_cast({value}, {self.annotation(result)})"]

    def function(self, group: Group) -> list[str]:
        """Define the group as a function, and call it."""
        kind, flags = group.region.kind, group.region.flags
        private = kind == "private"
        outputs = group.outputs or list(calls_in(group.statements))[-1].results
        passed = group.inputs[:1] if kind == "closure" else group.inputs
        params = [f"{name}: {self.annotation(name, private)}" for name in passed]
        args, body = list(passed), []
        if "tuple-argument" in flags and passed:
            params = [f"fields: R.Tuple({', '.join(self.annotation(x, private) for x in passed)})"]
            args, body = [f"R.tuple({', '.join(passed)})"], _unpacked("fields", passed)
        if "unused-parameter" in flags:
            params.insert(0, 'unused: R.Tensor((), "int32")')
            args.insert(0, 'R.const(1, "int32")')
        if private and (symbols := self.program.symbols):
            params.insert(0, f"sizes: R.Shape({literal(symbols)})")
            args.insert(0, f"R.shape([{', '.join(symbols)}])")
            body = [*self.declarations(), *body]
        returned, types = list(outputs), [self.annotation(name, private) for name in outputs]
        if "unused-result" in flags:
            returned, types = [*returned, returned[0]], [*types, types[0]]
        result_type = types[0] if len(types) == 1 else f"R.Tuple({', '.join(types)})"
        body += self.block(group.statements, dataflow=bool(group.outputs))
        definition = [
            f"({', '.join(params)}) -> {result_type}:",
            *indented([*body, f"return {_packed(returned)}"]),
        ]
        lines = []
        if private:
            name = f"cls.{self.private_function(definition)}"
        else:
            name = self.temporary("f")
            lines = ["@R.function", f"def {name}{definition[0]}", *definition[1:]]
        result = outputs[0] if len(returned) == 1 else self.temporary()
        call = [f"{result} = {name}({', '.join(args)})"]
        call += _unpacked(result, outputs) if len(returned) > 1 else []
        in_dataflow = private and group.region.number % 2 == 0
        return [*lines, *(_dataflow(call, outputs) if in_dataflow else call)]

    def private_function(self, definition: list[str]) -> str:
        order: dict[str, str] = {}
        key = re.sub(
            r"\b[xwvtd]\d+\b",
            lambda match: order.setdefault(match[0], f"#{len(order)}"),
            "\n".join(definition),
        )
        if key not in self.functions:
            name = self.temporary("f")
            lines = ["@R.function(private=True)", f"def {name}{definition[0]}", *definition[1:]]
            self.functions[key] = (name, lines)
        return self.functions[key][0]


def _packed(values: Sequence[str]) -> str:
    return values[0] if len(values) == 1 else tuple_of(values)


def _unpacked(source: str, names: Sequence[str]) -> list[str]:
    return [f"{name} = {source}[{index}]" for index, name in enumerate(names)]


def _dataflow(bindings: list[str], outputs: Sequence[str]) -> list[str]:
    return ["with R.dataflow():", *indented([*bindings, f"R.output({', '.join(outputs)})"])]
