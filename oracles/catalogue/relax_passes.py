"""Relax's passes."""

from __future__ import annotations

from generators.bounds import Accuracy
from generators.program import Program
from oracles.catalogue.entry import Pass, declare

_REGROUPS = Accuracy(rounding=4, regroups=True, finite_only=True)
_LEGALIZED = ("LegalizeOps",)


def _has_weights(program: Program) -> bool:
    return bool(program.weights)


for _name in (
    "CanonicalizeBindings",
    "ConvertToDataflow",
    "DataflowUseInplaceCalls",
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "ExpandTupleArguments",
    "InlinePrivateFunctions",
    "LambdaLift",
    "Normalize",
    "RemoveRedundantReshape",
    "RemoveUnusedOutputs",
    "RemoveUnusedParameters",
    "ReorderPermuteDimsAfterConcat",
    "ReorderTakeAfterMatmul",
    "CombineParallelMatmul",
    "ToNonDataflow",
):
    declare(Pass(_name))

declare(Pass("AdjustMatmulOrder", accuracy=_REGROUPS))
declare(Pass("ExpandMatmulOfSum", accuracy=_REGROUPS))
declare(
    Pass(
        "LegalizeOps",
        # Sorts and scans have no other lowering.
        source="tvm.transform.Sequential("
        "[relax.backend.DispatchSortScan(), relax.transform.LegalizeOps()])",
    )
)
declare(Pass("AnnotateTIROpPattern", needs=_LEGALIZED))
declare(Pass("FoldConstant", optional=True, broad=True))
declare(Pass("RewriteDataflowReshape", needs=_LEGALIZED, optional=True))
declare(
    Pass(
        "FuseOps",
        source="tvm.transform.Sequential("
        "[relax.transform.FuseOps({args}), relax.transform.FuseTIR()])",
        choices={"fuse_opt_level": (-1, 0, 1)},
        needs=(*_LEGALIZED, "AnnotateTIROpPattern"),
        not_after=("FuseOps",),
        optional=True,
        broad=True,
    )
)
for _name in ("StaticPlanBlockMemory", "KillAfterLastUse"):
    declare(Pass(_name, applies=lambda _program: False, optional=True))

declare(
    Pass(
        "LiftTransformParams",
        applies=_has_weights,
        convention='args = [*args[:{inputs}], *vm["main_transform_params"](args[{inputs}:])]',
    )
)
declare(
    Pass(
        "BundleModelParams",
        applies=_has_weights,
        convention="args = [*args[:{inputs}], args[{inputs}:]]",
    )
)
declare(
    Pass(
        "BindParams",
        source='relax.transform.BindParams("main", {weights})',
        applies=_has_weights,
        convention="args = args[:{inputs}]",
    )
)
