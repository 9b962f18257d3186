"""Wraps a loop-level function in a Relax module."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any

from tvm import relax

from oracles.backends.common import versions
from oracles.model import BadModel

_VIEWED = re.compile(r"(?:match_buffer\(|\bdata=)(\w+)")


def tensor_type(shape: Any, dtype: str) -> Any:
    return (getattr(relax, "TensorStructInfo", None) or relax.TensorType)(shape, dtype)


def buffers_of(kernel: Any) -> list[Any]:
    by_param = getattr(kernel, "buffer_map", None)
    return [by_param.get(p) if by_param is not None else p for p in kernel.params]


def _written(script: str) -> set[str]:
    """The buffers that it stores to, be it through a match or another view of their data."""
    nodes = list(ast.walk(ast.parse(script)))
    stores = (n for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store))
    written = {ast.unparse(store.value) for store in stores}
    views = (n for n in nodes if isinstance(n, ast.Assign) and isinstance(n.value, ast.Call))
    for view in sorted(views, key=lambda node: -node.lineno):
        if ast.unparse(view.targets[0]) in written:
            written.update(_VIEWED.findall(ast.unparse(view.value)))
    return written


def as_model(kernel: Any, others: Iterable[str] = ()) -> Any:
    """A module whose `main` calls the kernel. The buffers that it writes are the results.

    `others` names the other functions of the kernel's own module.
    """
    buffers = buffers_of(kernel)
    try:
        types = [tensor_type([int(d) for d in b.shape], versions.dtype_of(b)) for b in buffers]
    except (AttributeError, TypeError, ValueError):
        raise BadModel(
            "a lone PrimFunc must take only buffers of fixed shapes; call it from a Relax function"
        ) from None
    script = kernel.script()
    if any(re.search(rf"(?<![\w.])(Module\.)?{name}\(", script) for name in others):
        raise BadModel("a lone PrimFunc must call no other function of its module; inline that")
    written = _written(script)
    is_result = [str(buffer.name) in written for buffer in buffers]
    if not any(is_result) or is_result != sorted(is_result):
        raise BadModel("a lone PrimFunc must take its inputs first, and then the buffers it writes")
    count, builder = is_result.count(False), relax.BlockBuilder()
    params = [relax.Var(str(b.name), t) for b, t in zip(buffers[:count], types, strict=False)]
    with builder.function("main", params):
        name = builder.add_func(kernel.without_attr("global_symbol"), "kernel")
        result = builder.emit(relax.call_tir(name, params, gives := types[count:]))
        # An opaque call's results are each bound by themselves.
        fields = [builder.emit(result[at]) for at in range(len(gives))] if gives[1:] else None
        builder.emit_func_output(fields or result)
    return builder.get()
