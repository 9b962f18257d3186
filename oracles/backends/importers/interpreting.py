"""The meaning of a user's `call_tir` by our interpreter, which shares no lowering with TVM."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from generators.core.bounds import Bounded
from generators.core.tensors import IllTyped, TensorType
from generators.graph import opaque
from generators.graph.program import Attrs
from generators.kernel.interpreter import Rules, interpret
from generators.kernel.ir import Kernel
from generators.kernel.scalars import Undefined, Unjudgeable
from oracles.backends.common import versions
from oracles.backends.common.stock import Stock
from oracles.backends.relax.attrs import kind
from oracles.backends.tir.reader import read
from oracles.config import Config

# About a second's worth. A check asks for each input set, and a reduction for each candidate.
_ROUNDS = 100_000


@lru_cache(maxsize=256)
def _callee(attrs: tuple[tuple[str, object], ...]) -> tuple[Kernel, list[int]] | None:
    """The kernel, and the operand that each of its inputs is. None if there is more to the call."""
    try:
        module = Stock(opaque.alone(opaque.KERNEL, dict(attrs)), Config().ir, {}).module()
        main = module["main"]
        values = (binding.value for block in main.body.blocks for binding in block.bindings)
        (call,) = (value for value in values if kind(value) == "Call")
        name, operands = call.args
        params = list(map(versions.address, main.params))
        return read(module[name]), [params.index(versions.address(x)) for x in operands.fields]
    except Exception:
        return None


def interpreted(attrs: Attrs, operands: Sequence[Bounded]) -> tuple[Bounded, ...] | str | None:
    """The results, or what is undefined in the kernel. None if the interpreter cannot say."""
    if not (callee := _callee(tuple(attrs.items()))):
        return None
    kernel, places = callee
    blank = (
        Bounded.of(np.zeros(tensor.shape, tensor.dtype)) for tensor in opaque.result_types(attrs)
    )
    arguments = [operands[at] for at in places]
    arguments += [x.unknown_where(np.ones(x.shape, bool)) for x in blank]
    try:
        return tuple(interpret(kernel, arguments, Rules.WRITTEN, _ROUNDS)[len(places) :])
    except Undefined as reason:
        return str(reason)
    except (Unjudgeable, IllTyped):
        return None


def writes_its_results(attrs: Attrs, takes: Sequence[TensorType]) -> bool:
    """Whether, as written, the kernel is known to give each element, whatever that held before."""
    ones = [Bounded.of(np.ones(tensor.shape, tensor.dtype)) for tensor in takes]
    results = interpreted(attrs, ones)
    return isinstance(results, tuple) and not any(x.unknown.any() for x in results)
