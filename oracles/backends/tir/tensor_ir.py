"""Schedules of TensorIR."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import tvm

from generators.core.source import literal
from generators.kernel.schedules.nest import Block, Loop, Nest
from generators.kernel.schedules.primitives import GPU_IDIOMS, REPLAY, Args
from oracles.backends.common import versions
from oracles.backends.tir import intrinsics
from oracles.backends.tir.einsum import REDUCING_ITERATOR, paddable_axes
from oracles.backends.tir.staging import BoundBlock, row_offset, runs_on_threads
from oracles.backends.tir.state import DoesNotApply, Place, State, accessed, loop_labels

T = TypeVar("T")

_LOOP_KINDS = ("serial", "parallel", "vectorize", "unroll", "bind")
_ITERATOR_TYPE = tvm.get_global_func(f"{versions.SCHEDULING}.schedule.GetLoopIterType")
_ATTACH = "{block}, {loop}, preserve_unit_loops={keep_unit_loops}"
_ARGUMENTS = {
    "split": "{loop}, {factors}",
    "fuse": "{loops}",
    "reorder": "{loops}",
    "add_unit_loop": "{loop}",
    "loop_partition": "{loop}, {factors}",
    "parallel": "{loop}",
    "vectorize": "{loop}",
    "unroll": "{loop}",
    "bind": "{loop}, {thread}",
    "compute_at": _ATTACH,
    "reverse_compute_at": _ATTACH,
    "compute_inline": "{block}",
    "reverse_compute_inline": "{block}",
    "cache_read": "{block}, {index}, {scope}",
    "cache_write": "{block}, 0, {scope}",
    "reindex": "{block}, ({side}, {index})",
    "rfactor": "{loop}, {axis}",
    "decompose_reduction": "{block}, {loop}",
    "transform_layout": '{block}, ("write", 0), {index_map}, pad_value={pad_value}',
    "transform_block_layout": "{block}, {index_map}",
    "storage_align": "{block}, 0, {axis}, {factor}, {offset}",
    "set_scope": "{block}, 0, {scope}",
    "pad_einsum": "{block}, {padding}",
    "decompose_padding": "{block}, {loop}",
    "rolling_buffer": "{block}, 0",
    "blockize": "{loop}",
    "tensorize": "{loop}, {form}",
    "merge": "{loop}, sch.get_loops({block})[{depth}]",
    "reorder_block_iter_var": "{handle}, {order}",
    "reindex_cache_read": "{block}, {index}, {scope}, {index_map}",
    "reindex_cache_write": "{block}, 0, {scope}, {index_map}",
    "cache_inplace": "{block}, {index}, {scope}",
    "cache_index": '{block}, "global", {index}',
    "fuse_reduction_epilogue": "{block}, {at}",
    "annotate_buffer_access": '{handle}, {index}, "read", lambda *_: {whole}',
    "annotate": '{loop}, "pragma_auto_unroll_max_step", {factor}',
}
_REQUIRE = f'''\
def require(block):
    """TVM reports a missing block as it does a refusal, and nothing would be tested."""
    try:
        sch.{versions.GET_BLOCK}(block)
    except tvm.{versions.SCHEDULING}.ScheduleError:
        raise LookupError(f"the kernel has no block {{block}}") from None
'''


def _index_map(rank: int, args: Args) -> str:
    """Tile one axis, with the part that varies fastest last, and rotate the others."""
    axis, factor, turn = args["axis"], args["factor"], args["turn"]
    if axis >= rank:
        raise DoesNotApply(f"there is no axis {axis}")
    old = [f"i{at}" for at in range(rank)]
    new = [f"{x} // {factor}" if at == axis and factor > 1 else x for at, x in enumerate(old)]
    new = new[turn:] + new[:turn] + [f"i{axis} % {factor}"] * (factor > 1)
    return f"lambda {', '.join(old)}: [{', '.join(new)}]"


def _turned(items: list[T], turn: int) -> list[T]:
    return items[turn:] + items[:turn]


def _iterators_in(block: Any, dim: Any) -> list[int]:
    """The places of the block's iterators that one dim of an access uses."""
    used = getattr(tvm, versions.TIR).analysis.undefined_vars(dim.min)
    return [at for at, x in enumerate(block.iter_vars) if any(map(x.var.same_as, used))]


def _reindexing(block: Any, access: Any, turn: int) -> str:
    """From a block's iterators to those that an access uses, rotated."""
    names = [f"i{at}" for at in range(len(block.iter_vars))]
    used = {at for dim in access.region for at in _iterators_in(block, dim)}
    if not (kept := [names[at] for at in sorted(used)]):
        raise DoesNotApply("the access has no iterator")
    return f"lambda {', '.join(names)}: [{', '.join(_turned(kept, turn))}]"


def _form(block: Any) -> str:
    value: Any = getattr(block.body, "value", None)
    if hasattr(value, "indices"):
        return "copy"
    if any(int(x.iter_type) == REDUCING_ITERATOR for x in block.iter_vars):
        return "update" * (block.init is None)
    is_sum = type(value).__name__ == "Add" and all(
        hasattr(x, "indices") for x in (value.a, value.b)
    )
    return "sum" * is_sum


def _windows(block: Any) -> Iterator[tuple[int, int]]:
    """An index that holds both kinds of iterator, as those of a convolution or a pool do."""
    reduces = [int(x.iter_type) == REDUCING_ITERATOR for x in block.iter_vars]
    for index, read in enumerate(block.reads if any(reduces) else ()):
        for places in (_iterators_in(block, dim) for dim in read.region):
            if any(reduces[at] for at in places):
                yield from ((index, at) for at in places if not reduces[at])


def _replay(as_json: bool) -> str:
    package = f"tvm.{versions.SCHEDULING}"
    again = f"trace, sch = sch.trace, {package}.Schedule(kernel)"
    replay = "trace.apply_to_schedule(sch, remove_postproc=False)"
    if as_json:
        replay = f"{package}.schedule.Trace.apply_json_to_schedule(trace.as_json(), sch)"
    return f"""\
{again}
try:
    {replay}
except {package}.ScheduleError as error:
    # This is no refusal, since every step has just been accepted.
    raise RuntimeError("the trace fails when it is replayed").with_traceback(error.__traceback__)"""


class TensorIR(State):
    result = f'return sch.mod["main"].with_attr("{versions.TIR}.is_scheduled", True)'
    helpers = _REQUIRE.split("\n")

    def __init__(self, kernel: Any) -> None:
        super().__init__(f"sch = tvm.{versions.SCHEDULING}.Schedule(kernel)", kernel=kernel)

    @property
    def _sch(self) -> Any:
        return self.scope["sch"]

    def _handle(self, name: str) -> Any:
        return getattr(self._sch, versions.GET_BLOCK)(name)

    def _names(self, handles: Any) -> list[str]:
        return [str(self._sch.get(handle).name_hint) for handle in handles]

    def _below(self, parent: Any) -> Iterator[Any]:
        for child in self._sch.get_child_blocks(parent):
            yield child
            yield from self._below(child)

    def blocks(self) -> dict[Any, str]:
        counts = Counter(self._names(self._below(self._handle("root"))))
        return {name: name for name, count in counts.items() if count == 1}

    def place(self, key: Any) -> Place:
        loops = [self._sch.get(loop) for loop in self._sch.get_loops(self._handle(key))]
        names = [str(loop.loop_var.name) for loop in loops]
        return Place(literal(key), names, f"sch.get_loops({literal(key)})")

    def checks(self, args: Args) -> list[str]:
        labels = dict.fromkeys(args[name] for name in ("block", "at") if name in args)
        return [f"require({literal(self._key(label))})" for label in labels]

    def _is_output(self, block: Any) -> bool:
        return any(versions.is_parameter(write, self._sch.mod["main"]) for write in block.writes)

    def _derived(self, name: str, key: Any, args: Args) -> dict[str, str]:
        """The source of the arguments that depend on the block."""
        block = self._sch.get(self._handle(key))
        places = list(range(len(block.iter_vars)))
        match name:
            case "transform_layout" | "storage_align" | "set_scope" if (
                not block.writes or self._is_output(block)
            ):
                raise DoesNotApply("the layout of a parameter is the caller's")
            case "storage_align":
                return {"offset": str(row_offset(block.writes[0], args["factor"]))}
            case "transform_layout":
                (written, *_), value = block.writes, args["pad_value"]
                dtype = versions.dtype_of(versions.buffer_in(written))
                # TVM takes a bare number for an int32, and refuses it for any other buffer.
                typed = value is not None and dtype != "int32"
                padding = f'tvm.{versions.TIR}.const({value}, "{dtype}")' if typed else str(value)
                return {"index_map": _index_map(len(written.region), args), "pad_value": padding}
            case "transform_block_layout":
                return {"index_map": _index_map(len(places), args)}
            case "pad_einsum" if args["axis"] not in paddable_axes(block):
                raise DoesNotApply("the block is no einsum along that axis")
            case "pad_einsum":
                factors = [args["factor"] if at == args["axis"] else 1 for at in places]
                return {"padding": literal(factors)}
            case "merge":
                depth = loop_labels(self.place(self._key(args["at"])).loops).index(args["loop"])
                if depth >= len(self.place(key).loops):
                    raise DoesNotApply("the block has no loop at that depth")
                keys = key, self._key(args["at"])
                own, other = (self._sch.get_loops(self._handle(x))[depth] for x in keys)
                if self._sch.get(own).same_as(self._sch.get(other)):
                    raise DoesNotApply("a loop cannot be merged with itself")
                return {"depth": str(depth)}
            case "reorder_block_iter_var":
                return {"order": literal(_turned(places, args["turn"]))}
            case "reindex_cache_read" | "reindex_cache_write":
                regions = block.reads if "index" in args else block.writes
                access = accessed(regions, args.get("index", 0))
                return {"index_map": _reindexing(block, access, args["turn"])}
            case "cache_inplace":
                written = versions.buffer_in(accessed(block.writes, 0))
                read = [versions.buffer_in(region).same_as(written) for region in block.reads]
                if not any(read):
                    raise DoesNotApply("the block does not work in place")
                return {"index": str(read.index(True))}
            case "annotate_buffer_access":
                shape = versions.buffer_in(accessed(block.reads, args["index"])).shape
                is_static = all(type(dim).__name__ == "IntImm" for dim in shape)
                if not (hasattr(self._sch, name) and is_static):
                    raise DoesNotApply("the buffer has no static shape")
                # To state that it reads all of the buffer is never wrong.
                return {"whole": literal(tuple((0, int(dim)) for dim in shape))}
            # TVM documents that any other epilogue changes the result.
            case "fuse_reduction_epilogue" if not (
                hasattr(self._sch, name)
                and _form(self._sch.get(self._handle(self._key(args["at"])))) == "sum"
            ):
                raise DoesNotApply("the epilogue adds no bias")
        return {}

    def _intrinsic(self, key: Any, args: Args) -> list[str]:
        handle = self._handle(key)
        at = loop_labels(self.place(key).loops).index(args["loop"])
        extent = getattr(self._sch.get(self._sch.get_loops(handle)[at]).extent, "value", None)
        if not isinstance(extent, int):
            raise DoesNotApply("the loop has no static extent")
        written = versions.buffer_in(accessed(self._sch.get(handle).writes, 0))
        return intrinsics.registration(args["form"], extent, versions.dtype_of(written))

    def _reduces(self, loop: Any) -> bool:
        return bool(_ITERATOR_TYPE(self._sch, loop) != "S")

    def _idiom(self, name: str, key: Any, args: Args, sources: dict[str, str]) -> str:
        get, handles = self._sch.get, self._sch.get_loops(handle := self._handle(key))
        loops, reduces = list(map(get, handles)), list(map(self._reduces, handles))
        block = BoundBlock(sources["block"], get(handle), loops, reduces)
        if name == "register_tile":
            return block.register_tile()
        loop = sources["loop"], loop_labels(self.place(key).loops).index(args["loop"])
        if name == "software_pipeline":
            return block.software_pipeline(*loop, args["factor"])
        return block.cooperative_fetch(args["index"], args["memory"], *loop, args["factor"])

    def call(self, name: str, key: Any, args: Args, sources: dict[str, str]) -> str:
        if name == REPLAY:
            return _replay(args["as_json"])
        if name in GPU_IDIOMS:
            return self._idiom(name, key, args, sources)
        sources |= self._derived(name, key, args)
        sources["handle"] = f"sch.{versions.GET_BLOCK}({sources['block']})"
        before = self._intrinsic(key, args) if name == "tensorize" else []
        return "\n".join([*before, f"sch.{name}({_ARGUMENTS[name].format(**sources)})"])

    def nest(self) -> Nest:
        sch, keys = self._sch, dict[Any, int]()
        label_of = {name: label for label, name in self.labels.items()}

        def labels(handles: Any) -> tuple[str, ...]:
            names = []
            for handle in handles:
                # After `tensorize`, TVM still lists the block that it has replaced.
                with suppress(ValueError):
                    names += self._names([handle])
            return tuple(label_of[name] for name in names if name in label_of)

        def loop_of(label: str, handle: Any) -> Loop:
            loop = sch.get(handle)
            extent = getattr(loop.extent, "value", None)
            return Loop(
                label,
                extent if isinstance(extent, int) else None,
                self._reduces(handle),
                _LOOP_KINDS[int(loop.kind)],
                keys.setdefault(sch.get_sref(handle), len(keys)),
            )

        def block_of(name: str) -> Block:
            block = sch.get(handle := self._handle(name))
            loops = map(loop_of, loop_labels(self.place(name).loops), sch.get_loops(handle))
            value = getattr(block.body, "value", None)
            return Block(
                label_of[name],
                tuple(loops),
                len(block.reads),
                len(block.writes[0].region) if block.writes else 0,
                len(block.iter_vars),
                any(int(x.iter_type) == REDUCING_ITERATOR for x in block.iter_vars),
                self._is_output(block),
                labels(sch.get_producers(handle)),
                labels(sch.get_consumers(handle)),
                "if_then_else" in str(getattr(getattr(value, "op", None), "name", "")),
                paddable=paddable_axes(block),
                form=_form(block),
                windows=tuple(_windows(block)),
            )

        def is_bound(handle: Any) -> bool:
            return any(runs_on_threads(sch.get(loop)) for loop in sch.get_loops(handle))

        every = self._below(self._handle("root"))
        return Nest(tuple(map(block_of, self.blocks())), all(map(is_bound, every)))
