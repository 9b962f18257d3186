"""Writes a kernel as TVMScript, or as the calls that the parser would make of that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from generators.core import dtypes
from generators.core.source import indented, literal, tuple_of
from generators.kernel import ir, reals
from generators.kernel.ir import Buffer, Expr, Kernel
from generators.kernel.scalars import is_real
from generators.kernel.validity import sizes_of
from oracles.backends.common import versions
from oracles.outcome import Unsupported

_NEW = versions.TIR == "tirx"
IMPORTS = (
    "import numpy as np",
    "import tvm",
    "from tvm.script import ir as I",
    f"from tvm.script import {versions.TIR} as T",
)
# The constructs that this release cannot say, or gives no one meaning.
LACKING = () if _NEW else ("loop_step", "break", "continue", "round")
_BLOCK, _TEMPORARY = ("sblock", "sblock_alloc_buffer") if _NEW else ("block", "alloc_buffer")
# An expression that the parser works out: its value is Python, with `{}` for each operand.
PYTHON = "python"

# Each with how tightly it binds.
_INFIX = {
    **{
        op: (sign, 1)
        for op, sign in zip(ir.COMPARISONS, ("<", "<=", ">", ">=", "==", "!="), strict=True)
    },
    "add": ("+", 2),
    "sub": ("-", 2),
    "mul": ("*", 3),
    "floordiv": ("//", 3),
    "floormod": ("%", 3),
}
_FUNCTIONS = {
    "div": "truncdiv",
    "mod": "truncmod",
    "and": "And",
    "or": "Or",
    "not": "Not",
    "select": "Select",
    "fabs": "abs",
    reals.ROUND_EITHER_WAY: "round",
}


def _type(x: Expr) -> str:
    return literal(x.dtype if x.lanes == 1 else f"{x.dtype}x{x.lanes}")


def _is_bare(x: Expr) -> bool:
    return (x.op, x.dtype) == ("const", "int32")


def text(x: Expr, binding: int = 0, bare: bool = False) -> str:
    """Only where TVM takes it for an int32 may a number be `bare`."""
    op, args = x.op, x.args
    if op == "const":
        value = bool(x.value) if x.dtype == "bool" else x.value
        if x.dtype == "bfloat16" and not _NEW:
            return f'T.Cast("bfloat16", T.float32({literal(value)}))'
        # `T.float64` takes its number through a float32.
        if x.dtype == "float64" and float(dtypes.finfo("float32").max) < abs(value) < math.inf:
            return f'T.FloatImm("float64", {literal(value)})'
        return str(value) if bare and _is_bare(x) else f"T.{x.dtype}({literal(value)})"
    if op == "var":
        return str(x.value)
    if op == "load":
        return access(x.value, args)
    if op in _INFIX or (op == "div" and is_real(x.dtype)):
        sign, own = _INFIX.get(op, ("/", 3))
        first = text(args[0], own + (own == 1), own > 1 and not _is_bare(args[1]))
        whole = f"{first} {sign} {text(args[1], own + 1, True)}"
        return f"({whole})" if own < binding else whole
    if op == "let":
        return f"T.Let({text(args[1])}, where={{{x.value}: {text(args[0])}}})"
    # Python's `a == b` is no expression until TVM converts it, and not every function does.
    operands = [
        f"T.{arg.op.upper()}({text(arg.args[0])}, {text(arg.args[1])})"
        if arg.op in ("eq", "ne")
        else text(arg, bare=op in ("min", "max", "ramp", "div", "mod") and at > 0)
        for at, arg in enumerate(args)
    ]
    if op == PYTHON:
        return str(x.value.format(*operands))
    if op in ("cast", "reinterpret"):
        return f"T.{'Cast' if op == 'cast' else op}({_type(x)}, {operands[0]})"
    if op in ("ramp", "broadcast"):
        return f"T.{op.capitalize()}({', '.join(operands)}, {x.lanes})"
    if op == "shuffle":
        return f"T.Shuffle([{', '.join(operands)}], {literal(x.value)})"
    if op == "fma":
        return f"({operands[0]}) * ({operands[1]}) + ({operands[2]})"
    return f"T.{_FUNCTIONS.get(op, op)}({', '.join(operands)})"


def _each(sizes: Sequence[Expr]) -> list[str]:
    return [text(size, bare=True) for size in sizes]


def access(name: str, indices: Sequence[Expr]) -> str:
    return f"{name}[{', '.join(_each(indices)) or '()'}]"


def end(start: Expr, extent: Expr) -> Expr:
    if start.op == "const" and (extent.op == "const" or not start.value):
        return ir.const(start.value + extent.value, start.dtype) if start.value else extent
    return ir.call("add", start, extent)


def _range(start: Expr, extent: Expr) -> list[str]:
    return _each(
        [end(start, extent)] if start == ir.const(0, start.dtype) else [start, end(start, extent)]
    )


def _layout(buffer: Buffer, *more: str) -> str:
    parts = [tuple_of(_each(buffer.shape)), literal(buffer.dtype), *more]
    parts += [f"strides={tuple_of(_each(buffer.strides))}"] * bool(buffer.strides)
    parts += [f"elem_offset={text(buffer.offset)}"] if buffer.offset else []
    return ", ".join(parts + [f"scope={literal(buffer.scope)}"] * (buffer.scope != "global"))


class _Script:
    def define(self, name: str, value: str) -> list[str]:
        return [f"{name} = {value}"]

    def allocate(self, buffer: Buffer) -> list[str]:
        return self.define(
            buffer.name, f"T.{'alloc' if _NEW else 'decl'}_buffer({_layout(buffer)})"
        )

    def view(self, node: ir.View) -> list[str]:
        layout = _layout(node.buffer, f"data={node.source}.data")
        return self.define(node.buffer.name, f"T.decl_buffer({layout})")

    def store(self, node: ir.Store) -> list[str]:
        return [f"{access(node.buffer, node.indices)} = {text(node.value)}"]

    def let(self, node: ir.Let) -> list[str]:
        kind = f"T.let[T.{node.value.dtype}]" if _NEW else f"T.{node.value.dtype}"
        return [f"{node.name}: {kind} = {text(node.value)}"]

    def loop(self, name: str, frame: str, body: list[str]) -> list[str]:
        return [
            f"for {name} in {frame.replace('T.serial(', 'range(') if '=' not in frame else frame}:",
            *indented(body),
        ]

    def branch(self, node: ir.If) -> list[str]:
        otherwise = ["else:", *indented(self.body(node.otherwise))] if node.otherwise else []
        return [f"if {text(node.condition)}:", *indented(self.body(node.body)), *otherwise]

    def repeat(self, node: ir.While) -> list[str]:
        return [f"while {text(node.condition)}:", *indented(self.body(node.body))]

    def effect(self, call: str) -> list[str]:
        return [call]

    def jump(self, kind: str) -> list[str]:
        return [kind]

    def _for(self, node: ir.For) -> list[str]:
        given = _range(node.start, node.extent)
        if node.step > 1:
            given = [*_each([node.start, end(node.start, node.extent)]), f"step={node.step}"]
        given += ['thread="vthread.x"'] * (node.kind == "vthread")
        given += [f"annotations={literal(dict(node.annotations))}"] * bool(node.annotations)
        kind = "thread_binding" if node.kind == "vthread" else node.kind
        return self.loop(node.name, f"T.{kind}({', '.join(given)})", self.body(node.body))

    def _block(self, node: ir.Block) -> list[str]:
        lines = []
        for axis in node.axes:
            ends = _range(axis.start, axis.extent)
            domain = tuple_of(ends) if ends[1:] else ends[0]
            lines += self.define(axis.name, f"T.axis.{axis.kind}({domain}, {text(axis.value)})")
        lines += [f"T.where({text(node.predicate)})"] * (node.predicate != ir.TRUE)
        if node.annotations:
            lines.append(f"T.{_BLOCK}_attr({literal(dict(node.annotations))})")
        lines += self.temporaries(node.buffers)
        for match in node.matches:
            *fixed, start = match.starts
            length = match.buffer.shape[0]
            length = ir.const(length.value, start.dtype) if length.op == "const" else length
            region = ", ".join([*_each(fixed), ":".join(_each([start, end(start, length)]))])
            layout = _layout(match.buffer, "offset_factor=1")
            lines += self.define(
                match.buffer.name, f"T.match_buffer({match.source}[{region}], {layout})"
            )
        lines += ["with T.init():", *indented(self.body(node.init))] if node.init else []
        return [
            f"with T.{_BLOCK}({literal(node.name)}):",
            *indented([*lines, *self.body(node.body)]),
        ]

    def temporaries(self, buffers: Sequence[Buffer]) -> list[str]:
        return [x for b in buffers for x in self.define(b.name, f"T.{_TEMPORARY}({_layout(b)})")]

    def statement(self, node: ir.Statement) -> list[str]:
        match node:
            case ir.Store():
                return self.store(node)
            case ir.Let():
                return self.let(node)
            case ir.Allocate():
                return self.allocate(node.buffer)
            case ir.View():
                return self.view(node)
            case ir.Assume():
                return self.effect(f"T.assume({text(node.condition)})")
            case ir.Jump():
                return self.jump(node.kind)
            case ir.If():
                return self.branch(node)
            case ir.While():
                return self.repeat(node)
            case ir.For():
                return self._for(node)
        return self._block(node)

    def body(self, body: ir.Body) -> list[str]:
        return [line for node in body for line in self.statement(node)] or ["T.evaluate(0)"]

    def contents(self, kernel: Kernel) -> tuple[dict[str, str], list[str]]:
        """The annotation of each parameter, and the body."""
        if lacking := set(LACKING) & set(kernel.operators):
            raise Unsupported(f"this TVM's TIR has no {min(lacking)}")
        lets = {
            x.value: x.args[0] for x in ir.walk(kernel) if isinstance(x, Expr) and x.op == "let"
        }
        free = {x.value: x for x in sizes_of(kernel)} | lets
        params, lines = {}, [x for k, v in free.items() for x in self.define(k, f"T.{v.dtype}()")]
        for param in kernel.params:
            if isinstance(param, Expr):
                params[param.value] = f"T.{param.dtype}"
            elif ir.used_names(param):
                params[handle := f"{param.name}_handle"] = "T.handle"
                lines += self.define(param.name, f"T.match_buffer({handle}, {_layout(param)})")
            else:
                params[param.name] = f"T.Buffer({_layout(param)})"
        return params, [*lines, *self.temporaries(kernel.buffers), *self.body(kernel.body)]


class _Calls(_Script):
    """`named` names a value, and `entered` enters a frame for the rest of the present one."""

    def define(self, name: str, value: str) -> list[str]:
        return [f'{name} = named("{name}", entered({value}))']

    def store(self, node: ir.Store) -> list[str]:
        indices = ", ".join(_each(node.indices))
        return [f"T.buffer_store({node.buffer}, {text(node.value)}, [{indices}])"]

    def let(self, node: ir.Let) -> list[str]:
        return self.define(node.name, f"T.{'Bind' if _NEW else 'LetStmt'}({text(node.value)})")

    def loop(self, name: str, frame: str, body: list[str]) -> list[str]:
        return [f"with {frame} as {name}:", *indented([f'named("{name}", {name})', *body])]

    def branch(self, node: ir.If) -> list[str]:
        lines = ["with T.Then():", *indented(self.body(node.body))]
        lines += ["with T.Else():", *indented(self.body(node.otherwise))] if node.otherwise else []
        return [f"with T.If({text(node.condition)}):", *indented(lines)]

    def repeat(self, node: ir.While) -> list[str]:
        return [f"with T.While({text(node.condition)}):", *indented(self.body(node.body))]

    def effect(self, call: str) -> list[str]:
        return [f"T.evaluate({call})"]

    def jump(self, kind: str) -> list[str]:
        return self.effect(f"T.{kind}_loop()")


def script(kernel: Kernel) -> str:
    """Defines `Module`. Raises `Unsupported`."""
    params, body = _Script().contents(kernel)
    head = f"def main({', '.join(f'{name}: {kind}' for name, kind in params.items())}):"
    function = ["@T.prim_func(s_tir=True)" if _NEW else "@T.prim_func", head, *indented(body)]
    return "\n".join(["@I.ir_module", "class Module:", *indented(function)])


def calls(kernel: Kernel) -> str:
    """Builds the function in the present `IRBuilder`. Raises `Unsupported`."""
    params, body = _Calls().contents(kernel)
    made = {
        name: kind.replace("T.B", "T.b") if "(" in kind else f"{kind}()"
        for name, kind in params.items()
    }
    head = [f'{name} = T.arg("{name}", {kind})' for name, kind in made.items()]
    frame = f"with T.prim_func({'s_tir=True' * _NEW}):"
    return "\n".join([frame, *indented(['T.func_name("main")', *head, *body])])
