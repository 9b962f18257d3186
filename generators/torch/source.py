"""A model as the source of an `nn.Module`. The witness and the importer run the same calls."""

from __future__ import annotations

import keyword
import re
from typing import Any

from generators.core.source import array_source, indented, literal, short_list, tuple_of
from generators.core.tensors import Array, TensorType, require
from generators.model.program import ABSENT, INPUT, Leaf, Model, Node
from generators.torch import sizes
from generators.torch.operators import RULES
from generators.torch.rule import ALL, BRANCHES, COND, RELATIONS, SIZED

# Ways to state dynamic dims: a `Dim` for each size, or each size in terms of one `Dim`.
NAMED, DERIVED = "named_dims", "derived_dims"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_DENSE = "torch.contiguous_format"
# Of a named dim. Memory is planned for it.
_LARGEST_DIM = 64
_HELD = {
    "parameter": "torch.nn.Parameter({}, requires_grad=False)",
    "buffer": "torch.nn.Buffer({})",
    "attribute": "{}",
}


def _checked(name: str) -> str:
    require(_NAME.fullmatch(name) and not keyword.iskeyword(name), f"{name[:40]!r} is no name")
    return name


def _argument(name: str, value: Any, operand: str) -> str:
    if name == "dtype":
        require(value in ALL, f"PyTorch is not given the dtype {value!r}")
        return f"torch.{value}"
    if isinstance(value, tuple):
        return f"[{', '.join(_argument('', item, operand) for item in value)}]"
    return sizes.source(value, operand) or literal(value)


def _name(name: str, held: frozenset[str]) -> str:
    return "self." * (name in held) + _checked(name)


def predicate_source(node: Node, held: frozenset[str] = frozenset()) -> str:
    """Of a `torch.cond`."""
    require(len(node.args) == 1 and set(node.bodies) == set(BRANCHES), "it is no whole branching")
    if not node.attrs:
        return _name(node.args[0], held)
    relation, rows = node.attrs.get("relation"), node.attrs.get("rows")
    require(relation in RELATIONS and type(rows) is int, "a predicate is unknown")
    return f"{_name(node.args[0], held)}.shape[0] {RELATIONS[str(relation)]} {rows:d}"


def call_source(node: Node, held: frozenset[str] = frozenset()) -> str:
    """An expression. Those of the operands that are `held` are the module's attributes."""
    is_call = node.op in RULES and node.op != COND and not node.bodies
    require(is_call, f"{node.op[:40]!r} is not a known operator")
    rule, attrs = RULES[node.op], dict(node.attrs)
    overload = attrs.pop("overload", None)
    require(overload in (None, "Scalar"), "an overload is unknown")
    names = ["None" if x == ABSENT else _name(x, held) for x in node.args]
    stated = dict(zip(node.slots, names, strict=True))
    stated.pop(SIZED, None)
    for slot in set(rule.lists) & set(stated):
        members = (x for x, own in zip(names, node.slots, strict=True) if own == slot)
        stated[slot] = f"[{', '.join(members)}]"
    stated |= {slot: "None" for slot in rule.nones if slot not in stated}
    sized = names[sizes.read_operand(node)] if names else ""
    stated |= {name: _argument(name, value, sized) for name, value in attrs.items()}
    arguments = []
    # With `end` alone, `arange` starts at its second parameter.
    for name in rule.leading[node.op == "aten.arange" and "start" not in stated :]:
        if name not in stated:
            break
        arguments.append(stated.pop(name))
    arguments += [f"{_checked(name)}={text}" for name, text in stated.items()]
    return f"torch.ops.{node.op}{'.Scalar' * bool(overload)}({', '.join(arguments)})"


def tensor_source(array: Array) -> str:
    require(array.dtype.name in ALL, f"PyTorch is not given the dtype {array.dtype.name}")
    if array.size and len(values := short_list(array)) <= 160:
        return f"torch.tensor({values}, dtype=torch.{array.dtype.name})"
    return f"torch.from_numpy({array_source(array)})"


def _value(leaf: Leaf) -> str:
    require(leaf.value is not None, f"{leaf.name} has no value")
    assert leaf.value is not None
    return tensor_source(leaf.value)


def _statements(node: Node, held: frozenset[str]) -> list[str]:
    results = ["_" if x == ABSENT else _checked(x) for x in node.results]
    lone = len(results) == 1 and node.op in RULES and RULES[node.op].several
    targets = tuple_of(results) if lone else ", ".join(results)
    if node.op != COND:
        return [f"{targets} = {call_source(node, held)}"]
    predicate, lines = predicate_source(node, held), []
    for key in BRANCHES:
        body = node.bodies[key]
        # A branch may return no operand or view of one, and the two must agree in strides.
        copies = [f"{_name(x, held)}.clone(memory_format={_DENSE})" for x in body.outputs]
        inner = [line for each in body.nodes for line in _statements(each, held)]
        lines += [f"def {key}():", *indented([*inner, f"return {tuple_of(copies)}"])]
    return [*lines, f"{targets} = torch.cond({predicate}, {', '.join(BRANCHES)})"]


def all_leaves(model: Model) -> list[Leaf]:
    """With those of its branches."""
    bodies = (body for node in model.nodes for body in node.bodies.values())
    return [*model.leaves, *(leaf for body in bodies for leaf in all_leaves(body))]


def module_source(model: Model) -> str:
    """Defines the class `Net`. It needs `torch` and `np`."""
    held = [leaf for leaf in all_leaves(model) if leaf.form in _HELD]
    names = frozenset(leaf.name for leaf in held)
    body = [
        f"{_checked(leaf.name)} = {_value(leaf)}"
        for leaf in all_leaves(model)
        if leaf.form != INPUT and leaf.form not in _HELD
    ]
    body += [line for node in model.nodes for line in _statements(node, names)]
    outputs = [_name(x, names) for x in model.outputs]
    parameters = ", ".join(["self", *(_checked(leaf.name) for leaf in model.inputs)])
    lines = [f"def forward({parameters}):", *indented([*body, f"return {', '.join(outputs)}"])]
    if held:
        members = [f"self.{_checked(x.name)} = {_HELD[x.form].format(_value(x))}" for x in held]
        lines = ["def __init__(self):", *indented(["super().__init__()", *members]), "", *lines]
    return "\n".join(["class Net(torch.nn.Module):", *indented("\n".join(lines).split("\n"))])


def _dim(size: int, naming: str) -> tuple[str, str]:
    """The variable that a dynamic dim needs, and the dim. An export fixes the sizes 0 and 1."""
    if not naming or size < 2:
        return "AUTO", "AUTO"
    if naming == NAMED:
        return f"n{size}", f"n{size}"
    # Where `n` is 2.
    return "n", f"{size // 2} * " * (size > 3) + "n" + " + 1" * (size % 2)


def _larger(x: TensorType, axes: tuple[int, ...], naming: str) -> TensorType:
    """It keeps equal sizes equal, and multiples multiples or what is derived from `n` so."""
    shape = (
        2 * size - size % 2 * (naming == DERIVED) if at in axes and size > 1 else size
        for at, size in enumerate(x.shape)
    )
    return TensorType(tuple(shape), x.dtype)


def export_source(model: Model, larger: bool = False, naming: str = "") -> str:
    """Defines `exported`, if `larger` from an example whose dynamic dims are not the model's sizes.

    Without a `naming`, an operator may still fix a dynamic dim.
    """
    types = [_larger(model.types[x.name], x.dynamic * larger, naming) for x in model.inputs]
    require(all(x.dtype in ALL for x in types), "PyTorch is not given one of the dtypes")
    example = [f"torch.zeros({literal(x.shape)}, dtype=torch.{x.dtype})" for x in types]
    lines, arguments = [f"example = {tuple_of(example)}"], "Net(), example"
    dims = [
        {at: _dim(model.types[x.name].shape[at], naming) for at in x.dynamic} for x in model.inputs
    ]
    for name in sorted({name for each in dims for name, _ in each.values()}):
        made = ".AUTO" if name == "AUTO" else f'("{name}", min=2, max={_LARGEST_DIM})'
        lines.append(f"{name} = torch.export.Dim{made}")
    axes = [", ".join(f"{at:d}: {dim}" for at, (_, dim) in each.items()) for each in dims]
    if any(axes):
        shapes = tuple_of([f"{{{text}}}" if text else "None" for text in axes])
        arguments += f", dynamic_shapes={shapes}"
    return "\n".join([*lines, f"exported = torch.export.export({arguments})"])
