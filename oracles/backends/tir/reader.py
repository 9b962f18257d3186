"""Reads a PrimFunc of any release, as written or part of the way through lowering."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tvm

from generators.core.bounds import Bounded
from generators.core.dtypes import TABLE
from generators.core.tensors import Array
from generators.kernel import ir, reals, scalars
from generators.kernel.interpreter import Rules, interpret
from generators.kernel.ir import Buffer, Expr, Kernel
from generators.kernel.scalars import Unjudgeable
from oracles.backends.common import versions
from oracles.backends.common.versions import address, items

# About ten seconds' worth.
USERS_ROUNDS = 1_000_000

_IN_LOWER_CASE = "Add Sub Mul Div Mod FloorDiv FloorMod Min Max LT LE GT GE EQ NE And Or"
_BINARY = {
    **{name: name.lower() for name in _IN_LOWER_CASE.split()},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor")},
    **dict.fromkeys(("LShift", "ShiftLeft"), "shift_left"),
    **dict.fromkeys(("RShift", "ShiftRight"), "shift_right"),
}
_UNARY = {"Not": "not", "BitwiseNot": "bitwise_not"}
# LLVM's `round` is not TIR's: it takes halves away from zero.
_LLVM_NAMES = {"fmuladd": "fma", "ctpop": "popcount", "ctlz": "clz", "round": "llvm.round"}
_OF_LIBM = {
    (op + suffix, dtype): op
    for op in {*reals.FUNCTIONS, "pow", "fmod"} - {"sigmoid", "rsqrt"}
    for dtype, suffix in (("float32", "f"), ("float64", ""))
}
_LOOP_KINDS = ("serial", "parallel", "vectorized", "unroll")
_AXIS_KINDS = {0: "spatial", 2: "reduce", 3: "scan"}
# Attributes that only advise a later pass, or the code generator.
_HINTS = re.compile(r"pragma_|double_buffer|storage_alignment|buffer_bound|compute_scope|irregular")
# A script has these names already.
_RESERVED = ("T", "I", "np", "tvm", "float", "range", "main")


def _type(name: str) -> tuple[str, int]:
    dtype, _, lanes = name.partition("x")
    dtype = "bool" if dtype == "uint1" else dtype
    if dtype not in TABLE or not (lanes or "1").isdigit():
        raise Unjudgeable(f"the dtype {name} is not interpreted")
    return dtype, int(lanes or 1)


def _type_of(node: Any) -> tuple[str, int]:
    try:
        return _type(versions.dtype_of_scalar(node))
    except AttributeError:
        raise Unjudgeable("pointers and text are not interpreted") from None


class _Reader:
    def __init__(self) -> None:
        # By the address of a variable or a buffer, while it is in scope.
        self.scope: dict[int, Any] = {}
        self.taken = set(_RESERVED)
        # Older releases use a buffer without declaring it. Its view goes before the statement.
        self.undeclared: list[ir.Statement] = []

    @contextmanager
    def scoped(self) -> Iterator[None]:
        outer, self.scope = self.scope, dict(self.scope)
        yield
        self.scope = outer

    def fresh(self, hint: str) -> str:
        name = stem = re.sub(r"\W|^(?=\d)|^_|^$", "v", str(hint), flags=re.A)[:40]
        while name in self.taken or keyword.iskeyword(name):
            name = f"{stem}_{len(self.taken)}"
            stem = name if name in self.taken else stem
        self.taken.add(name)
        return name

    def bind(self, variable: Any) -> Expr:
        dtype, lanes = _type_of(variable)
        self.scope[address(variable)] = x = Expr("var", dtype, (), self.fresh(variable.name), lanes)
        return x

    def each(self, nodes: Any) -> tuple[Expr, ...]:
        return tuple(map(self.expression, items(nodes)))

    def expression(self, node: Any) -> Expr:
        kind = type(node).__name__
        if op := _BINARY.get(kind):
            return ir.call(op, self.expression(node.a), self.expression(node.b))
        if kind in ("Var", "SizeVar"):
            if not isinstance(found := self.scope.get(address(node)), Expr):
                raise Unjudgeable(f"the variable {node.name} is not defined")
            return found
        if kind in ("BufferLoad", "TensorLoad"):
            buffer = self.buffer(node.source if kind == "TensorLoad" else node.buffer, node)
            indices = self.each(node.indices)
            lanes = buffer.lanes * (indices[-1].lanes if indices else 1)
            return Expr("load", buffer.dtype, indices, buffer.name, lanes)
        dtype, lanes = _type_of(node)
        if kind in ("IntImm", "FloatImm"):
            return ir.const(node.value, dtype)
        if kind == "Call":
            return self._call(node, dtype, lanes)
        if kind == "Let":
            value = self.expression(node.value)
            with self.scoped():
                name = self.bind(node.var).value
                return Expr("let", dtype, (value, self.expression(node.body)), name, lanes)
        if kind == "Shuffle":
            picks = tuple(index.value for index in self.each(node.indices))
            return Expr("shuffle", dtype, self.each(node.vectors), picks, lanes)
        parts = {
            "Cast": ("value",),
            "Broadcast": ("value",),
            "Ramp": ("base", "stride"),
            "Select": ("condition", "true_value", "false_value"),
            **dict.fromkeys(_UNARY, ("a",)),
        }
        if kind not in parts:
            raise Unjudgeable(f"{kind} is not interpreted")
        args = tuple(self.expression(getattr(node, part)) for part in parts[kind])
        return Expr(_UNARY.get(kind, kind.lower()), dtype, args, None, lanes)

    def _call(self, node: Any, dtype: str, lanes: int) -> Expr:
        op, args = _callee(node), items(node.args)
        if op == "large_uint_imm":
            low, high = self.each(node.args)
            return ir.const(low.value + (high.value << 32), dtype)
        if op.startswith("call_llvm"):
            name = tvm.target.codegen.llvm_get_intrinsic_name(args[0].value).removeprefix("llvm.")
            # Older releases put the number of operands before them. `ctlz` has a flag after its.
            op, args = _LLVM_NAMES.get(name, name), args[1 + versions.COUNTS_LLVM_OPERANDS :]
            args = args[:1] if op == "clz" else args
        elif op == "call_pure_extern":
            name, args = str(args[0].value), args[1:]
            is_uniform = all(_type_of(arg)[0] == dtype for arg in args)
            op = _OF_LIBM.get((name, dtype), f"C's {name}") if is_uniform else f"C's {name}"
        if scalars.ARITY.get(op) != len(args):
            raise Unjudgeable(f"a call of {op} is not interpreted")
        op = reals.ROUND_EITHER_WAY if op == "round" and not versions.ROUNDS_TO_EVEN else op
        return Expr(op, dtype, tuple(map(self.expression, args)), None, lanes)

    def declare(self, node: Any, owner: bool = False, matched: bool = False) -> Buffer:
        """An `owner` has memory of its own."""
        dtype, lanes = _type(str(node.dtype))
        strides = () if matched else self.each(node.strides)
        offset = None if matched else self.expression(node.elem_offset)
        offset = None if offset and offset.op == "const" and not offset.value else offset
        name, shape = self.fresh(node.name), self.each(node.shape)
        buffer = Buffer(name, shape, dtype, strides, offset, str(node.scope()), lanes)
        self.scope[address(node)] = buffer
        if owner and not versions.BUFFERS_ARE_VARIABLES:
            self.scope[address(node.data)] = buffer
        return buffer

    def owner(self, pointer: Any) -> Buffer:
        if type(pointer).__name__ == "Call" and _callee(pointer) == "buffer_data":
            pointer = pointer.args[0]
        if not isinstance(found := self.scope.get(address(pointer)), Buffer):
            raise Unjudgeable("a buffer's memory is not known")
        return found

    def buffer(self, node: Any, access: Any = None) -> Buffer:
        if getattr(access, "predicate", None) is not None:
            raise Unjudgeable("a masked access is not interpreted")
        if address(node) not in self.scope:
            source = self.owner(node.data).name
            self.undeclared.append(ir.View(self.declare(node), source))
        return self.scope[address(node)]  # type: ignore[no-any-return]

    def body(self, node: Any) -> ir.Body:
        found: list[ir.Statement] = []
        outer, self.undeclared = self.undeclared, []
        with self.scoped():
            stack = [] if node is None else [node]
            while stack:
                own, rest = self.statement(stack.pop())
                found += [*self.undeclared, *own]
                self.undeclared.clear()
                stack += reversed(rest)
        self.undeclared = outer
        return tuple(found)

    def statement(self, node: Any) -> tuple[Sequence[ir.Statement], Sequence[Any]]:
        """What it is, and the nodes that follow it in the same scope."""
        kind = type(node).__name__
        if kind == "BufferStore":
            name = self.buffer(node.buffer, node).name
            return [ir.Store(name, self.each(node.indices), self.expression(node.value))], ()
        if kind == "SeqStmt":
            return (), items(node.seq)
        if kind == "For":
            return [self._loop(node)], ()
        if kind == "IfThenElse":
            condition = self.expression(node.condition)
            return [ir.If(condition, self.body(node.then_case), self.body(node.else_case))], ()
        if kind == "While":
            return [ir.While(self.expression(node.condition), self.body(node.body))], ()
        if kind in ("SBlockRealize", "BlockRealize"):
            return [self._block(node)], ()
        if kind == "Evaluate":
            return self._effect(node.value), ()
        if kind in ("Break", "Continue"):
            return [ir.Jump(kind.lower())], ()
        if kind == "AttrStmt" and node.attr_key == "virtual_thread":
            extent = self.expression(node.value)
            with self.scoped():
                x = self.bind(node.node.var)
                extent, body = ir.cast(extent, x.dtype), self.body(node.body)
            return [ir.For(x.value, ir.const(0, x.dtype), extent, body, "vthread")], ()
        return self._definition(kind, node), [node.body] if hasattr(node, "body") else []

    def _definition(self, kind: str, node: Any) -> Sequence[ir.Statement]:
        if kind in ("Bind", "LetStmt"):
            value = self.expression(node.value)
            return [ir.Let(self.bind(node.var).value, value)]
        if kind == "AllocBuffer":
            return [ir.Allocate(self.declare(node.buffer, owner=True))]
        if kind == "Allocate":
            dtype, lanes = _type(str(node.dtype))
            name, shape = self.fresh(node.buffer_var.name), self.each(node.extents)
            self.scope[address(node.buffer_var)] = buffer = Buffer(name, shape, dtype, lanes=lanes)
            return [ir.Allocate(buffer)]
        if kind == "DeclBuffer":
            pointer = node.data if versions.BUFFERS_ARE_VARIABLES else node.buffer.data
            source = self.owner(pointer).name
            return [ir.View(self.declare(node.buffer), source)]
        if kind == "AssertStmt":
            return [ir.Assume(self.expression(node.condition))]
        if kind == "AttrStmt" and _HINTS.match(str(node.attr_key)):
            return ()
        raise Unjudgeable(f"{getattr(node, 'attr_key', kind)} is not interpreted")

    def _effect(self, value: Any) -> Sequence[ir.Statement]:
        op = _callee(value) if type(value).__name__ == "Call" else ""
        if op in ("break_loop", "continue_loop"):
            return [ir.Jump(op.removesuffix("_loop"))]
        if op == "assume":
            return [ir.Assume(self.expression(value.args[0]))]
        self.expression(value)
        return ()

    def _loop(self, node: Any) -> ir.For:
        start, extent, step = self.expression(node.min), self.expression(node.extent), 1
        if getattr(node, "step", None) is not None:
            if (given := self.expression(node.step)).op != "const" or given.value < 1:
                raise Unjudgeable("a loop's step is no positive constant")
            step = given.value
        if (number := int(node.kind)) < len(_LOOP_KINDS):
            kind = _LOOP_KINDS[number]
        elif str(node.thread_binding.thread_tag).startswith("vthread"):
            kind = "vthread"
        else:
            raise Unjudgeable("a GPU's threads are not interpreted")
        with self.scoped():
            x = self.bind(node.loop_var)
            start, extent = ir.cast(start, x.dtype), ir.cast(extent, x.dtype)
            return ir.For(x.value, start, extent, self.body(node.body), kind, step)

    def _match(self, node: Any) -> ir.Match:
        region = node.source
        source = self.buffer(region.source if hasattr(region, "source") else region.buffer)
        starts = tuple(self.expression(span.min) for span in items(region.region))
        return ir.Match(self.declare(node.buffer, matched=True), source.name, starts)

    def _block(self, node: Any) -> ir.Block:
        block, predicate = node.block, self.expression(node.predicate)
        values, axes = self.each(node.iter_values), []
        with self.scoped():
            for axis, value in zip(items(block.iter_vars), values, strict=True):
                kind, x = _AXIS_KINDS.get(int(axis.iter_type), "opaque"), self.bind(axis.var)
                domain = (self.expression(end) for end in (axis.dom.min, axis.dom.extent))
                start, extent, value = (ir.cast(one, x.dtype) for one in (*domain, value))
                axes.append(ir.Axis(x.value, kind, start, extent, value))
            buffers = tuple(self.declare(one, owner=True) for one in items(block.alloc_buffers))
            matches = tuple(map(self._match, items(block.match_buffers)))
            init, body = self.body(block.init), self.body(block.body)
        name = self.fresh(block.name_hint)
        return ir.Block(name, tuple(axes), body, init, predicate, buffers, matches)

    def kernel(self, function: Any) -> Kernel:
        given = [(one, versions.buffer_of(function, one)) for one in items(function.params)]
        scalar = {address(one): self.bind(one) for one, buffer in given if buffer is None}
        for buffer in (buffer for _, buffer in given if buffer is not None):
            for dim in items(buffer.shape):
                if type(dim).__name__ in ("Var", "SizeVar") and address(dim) not in self.scope:
                    self.bind(dim)
        params = [scalar.get(address(one)) or self.declare(buffer, True) for one, buffer in given]
        if any(isinstance(p, Buffer) and (p.strides or p.offset or p.lanes > 1) for p in params):
            raise Unjudgeable("a parameter is not a compact buffer")
        body = self.body(function.body)
        root = body[0] if len(body) == 1 else None
        if isinstance(root, ir.Block) and root == ir.Block(
            root.name, (), root.body, buffers=root.buffers
        ):
            return Kernel(tuple(params), root.body, root.buffers)
        return Kernel(tuple(params), body)


def _callee(call: Any) -> str:
    """An intrinsic's name. It is empty for another function of the module."""
    return str(call.op.name).rpartition(".")[2] if isinstance(call.op, tvm.ir.Op) else ""


def read(function: Any) -> Kernel:
    """Raises `Unjudgeable`, which says what the interpreter lacks."""
    return _Reader().kernel(function)


def expected_outputs(
    function: Any, arguments: Sequence[Array | Bounded], rounds: int = USERS_ROUNDS
) -> list[Bounded]:
    """What each argument of a PrimFunc holds after the call. A scalar is an array of rank 0.

    Raises `Unjudgeable` where the interpreter cannot say, `Undefined` where the kernel has
    undefined behaviour (both are `WouldTrap`), and `IllTyped` if the arguments do not fit.
    """
    return interpret(read(function), arguments, Rules.WRITTEN, rounds)
