"""Reads each call of an exported graph as a model of its own, with the operands that it had."""

from __future__ import annotations

from contextlib import suppress
from operator import getitem
from typing import Any

import torch

from generators.core.tensors import Array, IllTyped, Inputs, require, type_of
from generators.model.program import ABSENT, Leaf, Model, Node
from generators.torch.operators import RULES

# They say where and how a result is stored.
_OF_STORAGE = ("device", "layout", "pin_memory", "memory_format", "non_blocking", "implicit")


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    require(value is None or isinstance(value, bool | int | float | str), "it is not plain data")
    return value


class _Reader(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.calls: list[tuple[Model, Inputs]] = []

    def run_node(self, call: Any) -> Any:
        result = super().run_node(call)
        if isinstance(call.target, torch._ops.OpOverload):
            with suppress(IllTyped, TypeError):
                self.calls.append(self._alone(call, result))
        return result

    def _alone(self, call: Any, result: Any) -> tuple[Model, Inputs]:
        require((op := str(call.target.overloadpacket)) in RULES, "it is not drawn")
        parameters = (parameter.name for parameter in call.target._schema.arguments)
        leaves: list[Leaf] = []
        arrays: dict[str, Array] = {}
        args, slots, attrs = [], [], {}
        for slot, given in (dict(zip(parameters, call.args, strict=False)) | call.kwargs).items():
            value = torch.fx.node.map_arg(given, self.env.__getitem__)
            if slot not in RULES[op].lists and not isinstance(value, torch.Tensor):
                if slot not in _OF_STORAGE and (value is not None or slot not in RULES[op].nones):
                    attrs[slot] = _plain(value)
                continue
            for source in given if slot in RULES[op].lists else [given]:
                slots.append(slot)
                args.append(name := ABSENT if source is None else f"x{len(leaves)}")
                if source is not None:
                    arrays[name] = self.env[source].detach().contiguous().numpy().copy()
                    dims = getattr(source.meta.get("val"), "shape", ())
                    dynamic = (at for at, dim in enumerate(dims) if not isinstance(dim, int))
                    leaves.append(Leaf(name, dynamic=tuple(dynamic)))
        tensors = result if isinstance(result, list | tuple) else [result]
        results = {f"v{at}": tensor.detach().numpy() for at, tensor in enumerate(tensors)}
        node = Node(tuple(results), op, tuple(args), tuple(slots), attrs)
        types = {name: type_of(array) for name, array in (arrays | results).items()}
        # A result that the module never takes may be wrong, and is not why the module is.
        taken = {user.args[1] for user in call.users if user.target == getitem and user.users}
        outputs = tuple(x for at, x in enumerate(results) if at in taken or not taken)
        return Model(tuple(leaves), (node,), outputs, types), arrays


def calls(exported: Any, tensors: list[Any]) -> list[tuple[Model, Inputs]]:
    """Those that a model can say, in order."""
    reader = _Reader(exported.module())
    reader.run(*tensors)
    return reader.calls
