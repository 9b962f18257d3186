"""Writes an opaque call as source.

Its callee is stored as TVM printed it, and a stored finding may come from anyone. So that text
never becomes source as it is: it is parsed to a tree, every node, name and string of which must be
on a short list, and the source is written from the tree. The list has arithmetic, loops, buffers
and operators, and no way to name a function outside the module.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, cast

import tvm

from generators.core import dtypes
from generators.core.source import literal
from generators.graph.operator import OPERATORS
from generators.graph.program import Call
from oracles.backends.common import versions
from oracles.outcome import Unsupported

NODES = (
    *(ast.FunctionDef, ast.arguments, ast.arg, ast.Lambda, ast.Return, ast.Pass),
    *(ast.Assign, ast.AnnAssign, ast.Expr, ast.For, ast.While, ast.If, ast.With, ast.withitem),
    *(ast.Call, ast.keyword, ast.Name, ast.Attribute, ast.Constant, ast.Subscript, ast.Slice),
    *(ast.Tuple, ast.List, ast.Dict, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_words = str.split
_LOOP_LEVEL = {
    *dtypes.ALL,
    *_words("""
    prim_func func_attr handle Buffer match_buffer alloc_buffer sblock_alloc_buffer decl_buffer
    grid serial parallel vectorized unroll block sblock block_attr sblock_attr init reads writes
    where axis.remap axis.spatial axis.reduce axis.S axis.R axis.scan axis.opaque evaluate let
    bind Let LetStmt Bind Cast cast Select if_then_else likely And Or Not Add Sub Mul Div Mod
    Min Max LT LE GT GE EQ NE FloorDiv FloorMod min max min_value max_value infinity abs fabs
    exp exp2 exp10 log log2 log10 log1p sqrt rsqrt pow sigmoid erf sin cos tan sinh cosh tanh
    asin acos atan atan2 asinh acosh atanh floor ceil round nearbyint trunc fmod isnan isinf
    isfinite copysign hypot popcount clz floordiv floormod truncdiv truncmod ceildiv shift_left
    shift_right bitwise_and bitwise_or bitwise_xor bitwise_not reinterpret index_map
"""),
}
_GRAPH_LEVEL = _words("""
    Tensor Tuple Shape Prim const shape tuple prim_value dtype str match_cast call_tir shape_of
    tensor_to_shape unique nonzero
""")
# The VM's own functions that take and give nothing but tensors and shapes.
PURE_BUILTINS = ("vm.builtin.reshape", "vm.builtin.copy", "vm.builtin.ensure_zero_offset")
_BUFFER_FIELDS = ("data", "shape", "strides", "elem_offset")
# TVMScript evaluates the strings in a shape. Without brackets or quotes they can call nothing.
STRING = re.compile(r"(?!.*(?:__|import|lambda))[\w .,>*/+%-]*", re.ASCII)
_RELAY_CALL = re.compile(
    r"fn \([%\w\s:,()\[\]]*\) (?:-> [\w\s,()\[\]]+)?\{\s*"
    r"(?:%\d+ = \([%\w, ]*\);\s*)*([\w.]+)\([-+%\w\s,.=>\"\[\]]*\)\s*\}\s*",
    re.ASCII,
)


@dataclass(frozen=True)
class Splice:
    bindings: list[str]
    # Members of the module's class, each as lines, by name.
    kernels: dict[str, list[str]]


def refuse(what: str) -> NoReturn:
    raise Unsupported(f"it uses {what[:60]}, which a stored program may not hold")


def has(op: str, attribute: str) -> bool:
    try:
        return tvm.ir.Op.get(op).get_attr(attribute) is not None
    except Exception:
        return False


def is_permitted(dotted: str, kernels: Sequence[str]) -> bool:
    root, _, path = dotted.partition(".")
    if root == "R":
        named = path in OPERATORS and not OPERATORS[path].construct
        return named or path in _GRAPH_LEVEL or has(f"relax.{path}", "FLegalize")
    return path in {"T": _LOOP_LEVEL, "cls": kernels}.get(root, ())


def _vetted(node: ast.AST, names: dict[str, str], kernels: dict[str, str]) -> ast.AST:
    """`node`, with its variables and kernels renamed. Raises `Unsupported`."""
    if not isinstance(node, NODES):
        refuse(f"a Python {type(node).__name__}")
    if isinstance(node, ast.Attribute):
        if is_permitted(dotted := ast.unparse(node), list(kernels)):
            return ast.Name(f"Module.{kernels[node.attr]}") if dotted[0] == "c" else node
        if node.attr not in _BUFFER_FIELDS or not isinstance(node.value, ast.Name):
            refuse(dotted)
    elif isinstance(node, ast.Call):
        callee = ast.unparse(node.func)
        if callee == "R.call_pure_packed":
            name, *operands = node.args
            if not (isinstance(name, ast.Constant) and name.value in PURE_BUILTINS):
                refuse(f"the function {ast.unparse(name)}")
            node.args[1:] = [cast(ast.expr, _vetted(each, names, kernels)) for each in operands]
            types = [_vetted(each.value, names, kernels) for each in node.keywords]
            node.keywords = [ast.keyword(versions.TYPE_ARGUMENTS, cast(ast.expr, t)) for t in types]
            return node
        if callee == "range":
            node.func = ast.parse("T.serial", mode="eval").body
            node.keywords += [ast.keyword("step", step) for step in node.args[2:]]
            del node.args[2:]
        elif not is_permitted(callee, ()):
            refuse(callee)
        if callee == "R.call_tir" and not ast.unparse(node.args[0]).startswith("cls."):
            refuse("a kernel from outside the module")
    elif isinstance(node, ast.Name):
        return ast.Name(names.get(node.id) or refuse(f"the name {node.id}"))
    elif isinstance(node, ast.arg):
        node.arg = names[node.arg]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        is_plain = isinstance(node.value, str) and STRING.fullmatch(node.value)
        return node if is_plain else refuse(f"the string {node.value!r}")
    for field, value in ast.iter_fields(node):
        if isinstance(value, list):
            setattr(node, field, [_vetted(item, names, kernels) for item in value])
        elif isinstance(value, ast.AST):
            setattr(node, field, _vetted(value, names, kernels))
    return node


def _bound_names(function: ast.FunctionDef) -> list[str]:
    nodes = list(ast.walk(function))
    stored = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return list(dict.fromkeys([*(n.arg for n in nodes if isinstance(n, ast.arg)), *stored]))


def _declare(function: ast.FunctionDef, symbols: set[str]) -> None:
    """Declare the symbols inside it, and match the buffers whose shapes have them after that."""

    def used_in(node: ast.AST) -> set[str]:
        return symbols & {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}

    lines = [f"{x} = T.int64()" for x in sorted(used_in(function) - set(_bound_names(function)))]
    for param in function.args.args:
        if isinstance(param.annotation, ast.Call) and used_in(param.annotation):
            words = ast.unparse(param.annotation).partition("(")[2]
            lines.append(f"{param.arg} = T.match_buffer({param.arg}_handle, {words}")
            param.arg += "_handle"
            param.annotation = ast.parse("T.handle", mode="eval").body
    function.body[:0] = ast.parse("\n".join(lines)).body


def _functions(text: str) -> dict[str, ast.FunctionDef]:
    *head, module = ast.parse(text).body
    assert isinstance(module, ast.ClassDef)
    # Some releases print symbolic dims as type variables, ahead of the module.
    symbols = {ast.unparse(line.targets[0]) for line in head if isinstance(line, ast.Assign)}
    functions = {f.name: f for f in module.body if isinstance(f, ast.FunctionDef)}
    for function in functions.values():
        _declare(function, symbols)
    return functions


def _kernel(function: ast.FunctionDef, name: str) -> list[str]:
    if [ast.unparse(d).partition("(")[0] for d in function.decorator_list] != ["T.prim_func"]:
        refuse(f"the function {function.name}")
    taken = {*dir(builtins), "T", "R", "I", "Module"}
    names = {old: f"{old}_" if old in taken else old for old in _bound_names(function)}
    function.name = name
    return ast.unparse(_vetted(function, names, {})).split("\n")


def _splice(call: Call, args: Sequence[str], fresh: Callable[[str], str]) -> Splice:
    functions = _functions(call.attrs["callee"])
    main = functions.pop("main")
    kernels = {old: fresh(re.sub(r"[^a-zA-Z0-9]+", "_", f"kernel_{old}_")) for old in functions}
    *body, last = (line for line in main.body if ast.unparse(line) != "cls = Module")
    assert isinstance(last, ast.Return) and last.value
    returned = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    given = dict(zip((param.arg for param in main.args.args), args, strict=True))
    given |= dict(zip(map(ast.unparse, returned), call.results, strict=True))
    names = {old: given.get(old) or fresh("d") for old in _bound_names(main) if old != "cls"}
    bindings = []
    for line in body:
        assert isinstance(line, ast.Assign | ast.AnnAssign) and line.value
        target = line.target if isinstance(line, ast.AnnAssign) else line.targets[0]
        sides = (ast.unparse(_vetted(side, names, kernels)) for side in (target, line.value))
        bindings.append(" = ".join(sides))
    return Splice(bindings, {new: _kernel(functions[old], new) for old, new in kernels.items()})


def relax_splice(call: Call, args: Sequence[str], fresh: Callable[[str], str]) -> Splice:
    """`fresh` makes a new name from a prefix. Raises `Unsupported`."""
    try:
        return _splice(call, args, fresh)
    except (SyntaxError, ValueError, LookupError, AssertionError, RecursionError):
        raise Unsupported(f"the callee of {call.op} is not a module of plain bindings") from None


def relay_lines(call: Call, name: str) -> list[str]:
    """Relay's text is no Python. It must be one call of an operator that computes a tensor."""
    match = _RELAY_CALL.fullmatch(callee := call.attrs["callee"])
    if not match or "meta" in callee or match[1] == "debug" or not has(match[1], "TOpPattern"):
        refuse(call.op)
    text = literal(f'#[version = "0.0.5"]\ndef @main{callee[3:]}')
    lines = [
        f'{name} = relay.parse({text})["main"]',
        f"{name} = relay.bind({name}.body, dict(zip({name}.params, [{', '.join(call.args)}])))",
    ]
    if len(call.results) == 1:
        return [*lines, f"{call.results[0]} = {name}"]
    return [*lines, *(f"{v} = relay.TupleGetItem({name}, {i})" for i, v in enumerate(call.results))]
