"""Checks a kernel's arguments in Python, in place of the asserts that TVM would compile.

Those also check strides and the data pointer. An empty tensor may have any, so it is left to them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from oracles.backends.common import versions
from oracles.backends.relax.attrs import kind

# For each parameter its dims and its dtype. A symbolic dim has a name that no other symbol has.
Signature: TypeAlias = list[tuple[tuple[int | str, ...], str]]


def signature_of(kernel: Any) -> Signature | None:
    """None unless every parameter is a tensor whose dims are positive numbers or lone symbols."""
    signature: Signature = []
    for type_ in getattr(versions.type_of(kernel), "params", None) or [None]:
        dims = getattr(getattr(type_, "shape", None), "values", None)
        if dims is None or any(kind(dim) not in ("IntImm", "Var", "SizeVar") for dim in dims):
            return None
        shape = tuple(d.value if kind(d) == "IntImm" else str(versions.address(d)) for d in dims)
        if 0 in shape:
            return None
        signature.append((shape, versions.dtype_of(type_)))
    return signature


def fits(tensors: Sequence[Any], signature: Signature) -> bool:
    sizes: dict[str, int] = {}
    if len(tensors) != len(signature):
        return False
    for tensor, (dims, dtype) in zip(tensors, signature, strict=True):
        shape = tuple(tensor.shape)
        pairs = zip(dims, shape, strict=False)
        wanted = tuple(sizes.setdefault(d, size) if isinstance(d, str) else d for d, size in pairs)
        if 0 in shape or (len(dims), wanted, dtype) != (len(shape), shape, str(tensor.dtype)):
            return False
    return True


def checked(function: Any, signature: Signature) -> Any:
    def call(*tensors: Any) -> None:
        if not fits(tensors, signature):
            raise TypeError("the arguments do not fit the kernel")
        function(*tensors)

    return call
