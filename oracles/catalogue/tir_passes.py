"""TIR's passes and options. A pass is tested where the build runs it, and wherever else it may be.

A step with no `after` stands for the build's own run of that pass, if there is one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from generators.kernel import ir
from generators.kernel.ir import Kernel
from generators.kernel.tables import table_of
from generators.kernel.validity import is_regular
from oracles.catalogue.analysers import ANALYSERS, Analyser
from oracles.config import Config, Step

# The states of a kernel, each by the pass that it comes after.
WRITTEN = ""
NO_BLOCKS = "LowerOpaqueBlock"
FLAT = "NarrowDataType"
VECTORIZED = "StorageRewrite"
LOWERED = "FP8ComputeLegalize"
PACKED = "MakePackedAPI"
LAST = "LowerIntrin"
STATES = (WRITTEN, NO_BLOCKS, FLAT, VECTORIZED, LOWERED, PACKED)

# No passes of TVM's, but they too map a module to one that must mean the same.
ROUND_TRIP = "PrintThenParse"
META_SCHEDULE = "MetaSchedule"
# What the step that applies `Config.schedule` is called.
SCHEDULE = "schedule"
NARROWING = "ForceNarrowIndexToInt32"


@dataclass(frozen=True)
class TirPass:
    name: str
    # The constructs and dtypes that give it something to do.
    needs: tuple[str, ...] = ()
    # The states in which it may be added to the build.
    states: tuple[str, ...] = ()
    in_build: bool = True
    # Its names in other releases, and those of its parts.
    aliases: tuple[str, ...] = ()
    arguments: str = ""
    only_if: Callable[[Kernel], bool] = lambda _kernel: True
    # It changes few kernels but those that are drawn for it.
    seldom: bool = False


def _has_no_wide_data(kernel: Kernel) -> bool:
    buffers = (node for node in ir.walk(kernel) if isinstance(node, ir.Buffer))
    numbers = (x for x in ir.walk(kernel) if isinstance(x, ir.Expr) and x.op == "const")
    fit = all(-(2**31) <= x.value < 2**31 for x in numbers if "int64" in x.dtype)
    return fit and not any("int64" in one.dtype for one in (*kernel.params, *buffers))


def _is_tunable(kernel: Kernel) -> bool:
    return is_regular(kernel) and "symbolic" not in kernel.operators


def _is_question_for(analyser: Analyser, kernel: Kernel) -> bool:
    if not (table := table_of(kernel)):
        return False
    is_condition = table.store.value.dtype == "bool"
    return analyser.takes_conditions if is_condition else analyser.takes_integers


_ANY_LOOPS = (NO_BLOCKS, FLAT, VECTORIZED)
_FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
_TEMPORARY = ("block", "temporary")
PASSES = {
    entry.name: entry
    for entry in (
        TirPass("BindTarget"),
        TirPass("CanonicalizeLoop", ("loop_start", "loop_step")),
        TirPass("LowerInitBlock", ("block", "reduce")),
        TirPass("PlanAndUpdateBufferAllocationLocation", _TEMPORARY),
        TirPass("ConvertBlocksToOpaque", ("block",)),
        TirPass("LiftThreadBinding", ("vthread",)),
        TirPass("CompactBufferAllocation", (*_TEMPORARY, "where", "if")),
        TirPass("UnifyThreadBinding", ("vthread", "block"), seldom=True),
        TirPass("LowerMatchBuffer", ("block", "match"), seldom=True),
        TirPass("s_tir.StmtSimplify", ("floordiv", "floormod", "block")),
        TirPass("AnnotateIrregularLoop", ("break", "continue", "if"), seldom=True),
        TirPass("InjectSoftwarePipeline", (*_TEMPORARY, "pipeline"), seldom=True),
        TirPass(NO_BLOCKS, ("block", "where")),
        TirPass("FlattenBuffer", ("strides", "view")),
        TirPass("BF16ComputeLegalize", ("bfloat16",), seldom=True),
        TirPass(FLAT, ("int64",)),
        TirPass("LoopPartition", ("partition_hint", "likely", "if", "min", "max", "symbolic")),
        TirPass("VectorizeLoop", ("vectorized", "if", "let", "select", "if_then_else")),
        TirPass("InjectVirtualThread", ("vthread", "allocate")),
        TirPass("InjectDoubleBuffer", (*_TEMPORARY, "double_buffer")),
        TirPass(VECTORIZED, ("allocate", "temporary", "vectorized")),
        TirPass("HoistIfThenElse", ("if",), (NO_BLOCKS, FLAT), aliases=("InsertHoistIfThenElse",)),
        TirPass("UnrollLoop", ("unroll", "auto_unroll"), (FLAT,)),
        TirPass("RenormalizeSplitPattern", ("floordiv", "floormod"), (NO_BLOCKS,)),
        TirPass(
            "StmtSimplify",
            ("floordiv", "floormod", "min", "max", "if"),
            _ANY_LOOPS,
            aliases=("Simplify",),
        ),
        TirPass("RemoveNoOp", ("if", "let"), (NO_BLOCKS, FLAT), seldom=True),
        TirPass("RewriteUnsafeSelect", ("select",), (FLAT,), seldom=True),
        TirPass(
            "CommonSubexprElim",
            ("if", "if_then_else", "while"),
            (FLAT, VECTORIZED),
            aliases=("CommonSubexprElimTIR",),
        ),
        TirPass(LOWERED, _FLOAT8, seldom=True),
        TirPass("AnnotateEntryFunc"),
        TirPass("ConvertSSA", ("unroll", "let"), (VECTORIZED,)),
        TirPass(PACKED, ("symbolic",)),
        TirPass("FP8StorageLegalize", _FLOAT8),
        TirPass("BF16StorageLegalize", ("bfloat16",), seldom=True),
        TirPass("LowerTVMBuiltin", ("allocate", "symbolic")),
        TirPass("LowerIntrin", ("floordiv", "floormod")),
        TirPass(
            "HoistExpression",
            ("if", "let", "if_then_else"),
            _ANY_LOOPS,
            False,
            ("InsertHoistExpression",),
            seldom=True,
        ),
        TirPass(NARROWING, ("int64",), (WRITTEN,), False, only_if=_has_no_wide_data, seldom=True),
        TirPass(
            "RemoveAssume",
            ("assume",),
            (WRITTEN, FLAT),
            False,
            ("RemoveAssumeInternal",),
            seldom=True,
        ),
        TirPass("SkipAssert", (), (PACKED,), False),
    )
}
_OTHERS = {
    ROUND_TRIP: TirPass(ROUND_TRIP, (), (WRITTEN, *_ANY_LOOPS, LOWERED), False),
    META_SCHEDULE: TirPass(META_SCHEDULE, (), (WRITTEN,), False, only_if=_is_tunable),
    **{
        name: TirPass(name, (), (WRITTEN,), False, only_if=partial(_is_question_for, analyser))
        for name, analyser in ANALYSERS.items()
    },
}
ALIASES = {alias: entry.name for entry in PASSES.values() for alias in entry.aliases}

_BY_REASON = {
    "it works on a GPU's threads or memory; the targets oracle runs it as part of a GPU build": """
        DefaultGPUSchedule DecorateDeviceScope InferFragment InjectPTXAsyncCopy InjectPTXLDG32
        InjectPermutedLayout LowerAutoCopy LowerCrossThreadReduction LowerThreadAllreduce
        LowerWarpMemory ManifestSharedMemoryLocalStage MergeSharedMemoryAllocations SplitHostDevice
        ThreadSync TransformMmaBufferLayout""",
    "it is for Hexagon": "InstrumentProfileIntrinsics LowerAsyncDMA LowerVtcmAlloc VerifyVTCMLimit",
    "it lowers TIRx's tile primitives, which are not drawn": """
        LowerTIRx LowerTIRxOpaque TilePrimitiveDispatch""",
    "it changes how the kernel is called": "PointerValueTypeRewrite RemoveWeightLayoutRewriteBlock",
    "it rewrites nothing by itself": "Apply Filter VerifyMemory",
    "calls between kernels are not drawn": "InlinePrivateFunctions",
    "T.undef and padding are not drawn": "RemoveStoreUndef UseAssumeToReduceBranches",
    "it checks only what a `te` schedule has marked": "InstrumentBoundCheckers",
}
LEFT_OUT = {name: reason for reason, names in _BY_REASON.items() for name in names.split()}

# `PassContext` options, without their package, and the values that are tried. The part before a dot
# is the pass that it steers.
OPTIONS: dict[str, tuple[Any, ...]] = {
    "LoopPartition.partition_const_loop": (True,),
    "LoopPartition.no_unroll_loop_with_extent_one": (True,),
    "LoopPartition.unroll_loop_with_partition_hint_no_interval": (True,),
    "UnrollLoop.auto_max_step": (8, 32),
    "UnrollLoop.auto_max_extent": (2, 4),
    "UnrollLoop.explicit_unroll": (False,),
    "UnrollLoop.unroll_local_access": (True,),
    "StmtSimplify.transitively_prove_inequalities": (True,),
    "StmtSimplify.convert_boolean_to_and_of_ors": (True,),
    "StmtSimplify.apply_constraints_to_boolean_branches": (True,),
    "InjectDoubleBuffer.split_loop": (0, 2),
    "disable_vectorize": (True,),
    "disable_storage_rewrite": (True,),
    "disable_cse_tir": (True,),
    "debug_keep_trivial_loop": (True,),
}


def entry_for(name: str) -> TirPass:
    """Any other name is a plugin's. Those run on the kernel as written, or where a user's own
    lowering pass would."""
    return (
        PASSES.get(name)
        or _OTHERS.get(name)
        or TirPass(name, (), (WRITTEN, FLAT, VECTORIZED), False)
    )


def is_plugins(name: str) -> bool:
    return name not in PASSES and name not in _OTHERS


def state_of(step: Step) -> str | None:
    """Where it is added. None for the build's own run of a pass."""
    entry = entry_for(step.name)
    return dict(step.args).get("after", None if entry.in_build else entry.states[0])


def added(config: Config) -> list[Step]:
    return [step for step in config.passes if state_of(step) is not None]


def analyser_in(config: Config) -> str:
    return next((step.name for step in config.passes if step.name in ANALYSERS), "")


def _overlaps_itself(buffer: ir.Buffer) -> bool:
    if not buffer.strides or any(x.op != "const" for x in (*buffer.shape, *buffer.strides)):
        return False
    pairs = zip(buffer.shape, buffer.strides, strict=True)
    places = [sum(at) for at in product(*([k * y.value for k in range(x.value)] for x, y in pairs))]
    return len(set(places)) < len(places)


def misuse(kernel: Kernel, config: Config) -> str | None:
    for step in added(config):
        entry, args = entry_for(step.name), dict(step.args)
        known = set(args) <= {"after", "seed"} and type(args.get("seed", 1)) is int
        if not (known and state_of(step) in entry.states and entry.only_if(kernel)):
            return "it uses a pass against that pass's documentation"
    if any(
        dict(step.args).get("value") not in OPTIONS.get(step.name, ()) for step in config.options
    ):
        return "it sets an option that is not known"
    if any(
        isinstance(x, ir.Expr) and x.lanes > 1 and x.op in ir.SCALAR_ONLY for x in ir.walk(kernel)
    ):
        return "it gives a vector to an intrinsic that has no vector form"
    if any(isinstance(x, ir.Buffer) and _overlaps_itself(x) for x in ir.walk(kernel)):
        return "its strides put two elements of a buffer in one place"
    if config.schedule and (added(config) or not is_regular(kernel)):
        return "it schedules a kernel that schedules are not documented for"
    others = config.disabled or config.executor or config.rewrites or config.importer
    return "TIR has no such configuration" if others or len(added(config)) > 1 else None
