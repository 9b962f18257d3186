"""Ways in which exporters name a model's tensors and dynamic dims. None changes its meaning."""

from __future__ import annotations

from collections.abc import Collection

from generators.model import edits
from generators.model.program import Leaf, Model

EXPORTED_NAMES = "exported_names"
UNNAMED_DIMS, DISTINCT_DIMS, DERIVED_DIMS = OF_DIMS = (
    "unnamed_dims",
    "distinct_dim_names",
    "derived_dims",
)
SPELLINGS = (EXPORTED_NAMES, *OF_DIMS)
# As PyTorch and TensorFlow write them. None is an identifier.
_NAMES = ("input.{}", "onnx::Conv_{}", "{}", "layers.{}.weight", "/model/dense_{}:0")


def tensor_names(model: Model, spellings: Collection[str]) -> dict[str, str]:
    """The new name of each tensor that gets one."""
    names = edits.canonical_names(model) if EXPORTED_NAMES in spellings else ()
    return {x: _NAMES[at % len(_NAMES)].format(at) for at, x in enumerate(names)}


def _derived(size: int, least: int) -> str:
    """In terms of the least dynamic dim, as `torch.export` derives one dim from another."""
    times, rest = divmod(size, least)
    multiple = f"{times}*n{least}" if times > 1 else f"n{least}"
    return f"{rest} + {multiple}" if rest else multiple


def dims(model: Model, leaf: Leaf, spellings: Collection[str]) -> list[int | str | None]:
    """Of an input. By default, dynamic dims of one size are one symbol."""
    sizes = [model.types[x.name].shape[axis] for x in model.leaves for axis in x.dynamic]

    def dynamic(axis: int, size: int) -> str | None:
        if UNNAMED_DIMS in spellings:
            return None
        if DISTINCT_DIMS in spellings:
            return f"n{model.leaves.index(leaf)}_{axis}"
        return (
            _derived(size, min(sizes)) if DERIVED_DIMS in spellings and all(sizes) else f"n{size}"
        )

    shape = model.types[leaf.name].shape
    return [dynamic(at, size) if at in leaf.dynamic else size for at, size in enumerate(shape)]
