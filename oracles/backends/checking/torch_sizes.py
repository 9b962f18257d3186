"""A second size for an exported program: an importer may have kept the example's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, product
from typing import Any

import sympy
import torch
from torch._subclasses import FakeTensorMode
from torch.utils import _pytree as pytree

# Each is a factor and a step. Doubling keeps what divides a size.
_CHANGES = ((1, 1), (2, 0), (1, -1))


def _admits(program: Any, shapes: list[list[int]]) -> bool:
    """By PyTorch's own guards. The state is fake too, since the call may write to a buffer."""
    remaining = iter(shapes)
    with suppress(Exception):
        module = program.module()
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            stored = chain(module.named_parameters(), module.named_buffers())
            state = {name: mode.from_tensor(x, static_shapes=True) for name, x in stored}
            args, keywords = pytree.tree_map_only(
                torch.Tensor,
                lambda x: torch.empty_permuted(next(remaining), x.dim_order(), dtype=x.dtype),
                program.example_inputs,
            )
            torch.func.functional_call(module, state, args, keywords)
        return True
    return False


def other_sizes(program: Any, holders: Iterable[Any], usual: Mapping[str, int]) -> dict[str, int]:
    """For the dynamic dims of these inputs, by name. Empty if the program admits none nearby."""
    shapes = [holder.meta["val"].shape for holder in holders]
    dims = {str(d): d.node.expr for shape in shapes for d in shape if not isinstance(d, int)}
    # A dim may be a formula in others, such as 2 * n.
    solutions = sympy.solve([dims[name] - size for name, size in usual.items()], dict=True)
    for roots, (factor, step) in product(solutions, _CHANGES):
        moved = {symbol: size * factor + step for symbol, size in roots.items()}
        sizes = {name: int(formula.subs(moved)) for name, formula in dims.items()}
        resized = [[sizes.get(str(d), d) for d in shape] for shape in shapes]
        # An export takes it for granted that no dynamic dim is 0 or 1.
        if min(sizes.values()) > 1 and _admits(program, resized):
            return sizes
    return {}
