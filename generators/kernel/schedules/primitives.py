"""The table of primitives. A step becomes source only if it fits its row."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from generators.core.tensors import require

Args: TypeAlias = Mapping[str, Any]
Move: TypeAlias = tuple[str, Args]

# The prefix of the primitives of `te` schedules.
TE = "te."
SCOPES = ("global", "local")
THREADS = ("blockIdx.x", "threadIdx.x", "threadIdx.y", "vthread.x", "vthread.y")
# Its size is given at the launch.
DYNAMIC_SHARED = "shared.dyn"
# Each is several of TVM's primitives, which are sound only together, and only on a GPU. With it
# is the one that does the most.
GPU_IDIOMS = {
    "cooperative_fetch": "compute_at",
    "register_tile": "reverse_compute_at",
    "software_pipeline": "annotate",
}
# These put blocks under one loop, and those add a block that copies a buffer.
PLACING = ("compute_at", "reverse_compute_at", "decompose_reduction")
COPYING = ("cache_read", "cache_write", "reindex", "reindex_cache_read", "reindex_cache_write")
# It makes the schedule anew from its trace, so it comes last, and TVM has no cause to refuse it.
REPLAY = "apply_to_schedule"
_LABEL = re.compile(r"[\w.']{1,400}", re.ASCII)
_MAX_NUMBER = 1 << 16


def _is_label(value: Any) -> bool:
    return isinstance(value, str) and bool(_LABEL.fullmatch(value))


def _is_index(value: Any) -> bool:
    return type(value) is int and 0 <= value <= _MAX_NUMBER


def _is_factor(value: Any) -> bool:
    return _is_index(value) and value > 0


def _tuple_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, tuple) and 0 < len(value) < 64 and all(map(test, value))


_FITS: dict[str, Callable[[Any], bool]] = {
    "block": _is_label,
    # Another block. Where a step has one, `loop` is a loop of that block.
    "at": _is_label,
    "loop": _is_label,
    "loops": _tuple_of(_is_label),
    # None is the one that TVM infers.
    "factors": _tuple_of(lambda factor: factor is None or _is_factor(factor)),
    "factor": _is_factor,
    "index": _is_index,
    "axis": _is_index,
    # By how many places the axes are rotated.
    "turn": _is_index,
    "scope": lambda value: value in SCOPES,
    "memory": lambda value: value in ("shared", DYNAMIC_SHARED),
    "thread": lambda value: value in THREADS,
    "side": lambda value: value in ("read", "write"),
    "form": lambda value: value in ("copy", "dot"),
    "as_json": lambda value: isinstance(value, bool),
    "keep_unit_loops": lambda value: isinstance(value, bool),
    "pad_value": lambda value: value is None or _is_index(value),
}


@dataclass(frozen=True)
class Primitive:
    # Its arguments beside `block`.
    takes: tuple[str, ...] = ()
    # It mostly prepares a nest for others, so it is blamed only where no other primitive is.
    prepares: bool = False


_LOOP, _ATTACH = ("loop",), ("at", "loop", "keep_unit_loops")
PRIMITIVES = {
    "split": Primitive(("loop", "factors"), prepares=True),
    "fuse": Primitive(("loops",), prepares=True),
    "reorder": Primitive(("loops",), prepares=True),
    "add_unit_loop": Primitive(_LOOP, prepares=True),
    "loop_partition": Primitive(("loop", "factors")),
    "parallel": Primitive(_LOOP),
    "vectorize": Primitive(_LOOP),
    "unroll": Primitive(_LOOP),
    "bind": Primitive(("loop", "thread"), prepares=True),
    "compute_at": Primitive(_ATTACH),
    "reverse_compute_at": Primitive(_ATTACH),
    "compute_inline": Primitive(),
    "reverse_compute_inline": Primitive(),
    "cache_read": Primitive(("index", "scope"), prepares=True),
    "cache_write": Primitive(("scope",), prepares=True),
    "reindex": Primitive(("side", "index")),
    "rfactor": Primitive(("loop", "axis")),
    "decompose_reduction": Primitive(_LOOP),
    "transform_layout": Primitive(("turn", "axis", "factor", "pad_value")),
    "transform_block_layout": Primitive(("turn", "axis", "factor")),
    "storage_align": Primitive(("axis", "factor")),
    "set_scope": Primitive(("scope",)),
    "pad_einsum": Primitive(("axis", "factor")),
    "decompose_padding": Primitive(_LOOP),
    "rolling_buffer": Primitive(),
    "blockize": Primitive(_LOOP),
    "tensorize": Primitive(("loop", "form")),
    # Its `loop` is merged with the one at the same depth around `block`.
    "merge": Primitive(("at", "loop")),
    "reorder_block_iter_var": Primitive(("turn",)),
    "reindex_cache_read": Primitive(("index", "scope", "turn")),
    "reindex_cache_write": Primitive(("scope", "turn")),
    "cache_inplace": Primitive(("scope",)),
    "cache_index": Primitive(("index",)),
    "fuse_reduction_epilogue": Primitive(("at",)),
    "annotate_buffer_access": Primitive(("index",)),
    # It asks for inner loops of up to `factor` steps to be unrolled.
    "annotate": Primitive(("loop", "factor")),
    # Each thread copies `factor` elements at once.
    "cooperative_fetch": Primitive(("index", "loop", "memory", "factor")),
    "register_tile": Primitive(),
    # The fetches run `factor` rounds ahead.
    "software_pipeline": Primitive(("loop", "factor")),
    REPLAY: Primitive(("as_json",)),
    # The default schedule, through the lowering of `te`. Never drawn: the reducer tries it.
    "te.create_schedule": Primitive(),
    "te.split": Primitive(("loop", "factors"), prepares=True),
    "te.fuse": Primitive(("loops",), prepares=True),
    "te.reorder": Primitive(("loops",), prepares=True),
    "te.parallel": Primitive(_LOOP),
    "te.vectorize": Primitive(_LOOP),
    "te.unroll": Primitive(_LOOP),
    "te.compute_at": Primitive(("at", "loop")),
    "te.compute_inline": Primitive(),
    "te.cache_read": Primitive(("index", "scope"), prepares=True),
    "te.cache_write": Primitive(("scope",), prepares=True),
    "te.rfactor": Primitive(("loop", "axis")),
    "te.storage_align": Primitive(("loop", "factor")),
}


def check(name: str, args: Args) -> None:
    """Raises `IllTyped`."""
    require(name in PRIMITIVES, f"{name!r} is not a schedule primitive")
    wanted = ("block", *PRIMITIVES[name].takes)
    require(set(args) == set(wanted), f"{name} takes {', '.join(wanted)}")
    for key, value in args.items():
        require(_FITS[key](value), f"{name} does not take {key}={value!r}")


def is_telling(name: str) -> bool:
    return name in PRIMITIVES and not PRIMITIVES[name].prepares
