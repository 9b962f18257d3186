"""Relax's passes that rewrite a graph. Those that lower it are in `relax_lowering`."""

from __future__ import annotations

from collections.abc import Callable

from generators.core import dtypes
from generators.core.bounds import Accuracy
from generators.core.tensors import Inputs
from generators.graph import derivatives
from generators.graph.inference import infer
from generators.graph.program import Program
from generators.graph.symbols import DRAWN_SIZES, sizes_in
from oracles.catalogue.entry import CLEANUPS, Condition, Order, Pass, declare, leave_out
from oracles.outcome import RUN_CHANGED, WRONG_ADJOINT, tuple_check

_REGROUPS = Accuracy(rounding=4, regroups=True, finite_only=True)
_COPIED = """\
def copied(x):
    return x.copyto(device) if hasattr(x, "copyto") else [copied(field) for field in x]
"""
_BOTH = (False, True)
CLEANUPS["relax"] = ("CanonicalizeBindings", "EliminateCommonSubexpr", "DeadCodeElimination")
# Their job is the layout of bindings and blocks. Any other pass has done work only if the result
# comes of other calls afterwards.
RESTRUCTURING = (
    *CLEANUPS["relax"],
    *("Normalize", "NormalizeGlobalVar", "RealizeVDevice"),
    *("ConvertToDataflow", "ToNonDataflow", "TopologicalSort"),
    *("UpdateParamType", "UpdateVDevice", "LazyTransformParams", "StateUpperBounds"),
)


def _has_weights(program: Program) -> bool:
    return bool(program.weights)


def _batch_norms_have(*, training: bool) -> Callable[[Program], bool]:
    """These passes choose the mode themselves, whatever a call says."""
    return lambda program: all(
        call.attrs["training"] == training for call in program.calls if call.op == "nn.batch_norm"
    )


def _is_float32(program: Program) -> bool:
    types = infer(program)
    results = {name for call in program.calls for name in call.results}
    products = (call for call in program.calls if "out_dtype" in call.attrs)
    results.update(arg for call in products for arg in call.args)
    # What is left may be indices or a condition.
    checked = (t for name, t in types.items() if name in results or dtypes.is_float(t.dtype))
    return all(tensor.dtype == "float32" for tensor in checked)


def _restores_its_layout(program: Program) -> bool:
    calls = [call for call in program.calls if call.op == "layout_transform"]
    if len(calls) != 2 or any(call.attrs["block"] for call in calls):
        return False
    there, back = (call.attrs["axes"] for call in calls)
    return calls[1].args == calls[0].results and [there[at] for at in back] == sorted(there)


def _has_drawn_size(program: Program, inputs: Inputs) -> bool:
    return sizes_in(program, inputs).get("n") == DRAWN_SIZES["n"]


def _desired_layouts(program: Program, layouts: tuple[str, ...]) -> dict[str, object]:
    """Convolutions of one and three dims get the layouts that correspond to those of two."""
    spatial = {"nn.conv1d": "W", "nn.conv2d": "HW", "nn.conv3d": "DHW"}
    desired = {
        f"relax.{op}": [layout.replace("HW", axes) for layout in layouts]
        for op, axes in spatial.items()
        if op == "nn.conv2d" or op in program.operators
    }
    return {"desired": desired}


# Bindings and blocks.
declare(Pass("Normalize", rate=0.1))
declare(Pass("NormalizeGlobalVar", rate=0.1))
declare(Pass("RealizeVDevice", rate=0.1))
declare(Pass("CanonicalizeBindings", rate=0.4, features=("regions",)))
declare(
    Pass(
        "ConvertToDataflow",
        choices={"min_size": (2, 1, 3)},
        order=Order(undoes="ToNonDataflow"),
        rate=0.5,
        features=("regions",),
    )
)
declare(Pass("DeadCodeElimination", features=("dead-code", "functions")))
declare(Pass("EliminateCommonSubexpr", choices={"call_only": _BOTH}, features=("dead-code",)))
declare(
    Pass(
        "TopologicalSort",
        choices={
            "order": ("depth-first", "breadth-first"),
            "direction": ("from-inputs", "from-outputs"),
        },
        rate=0.15,
    )
)
declare(
    Pass("FoldConstant", slow=True, optional=True, broad=True, rate=0.5, features=("constants",))
)
# What it emits claims to be pure and is not, so no later pass may move or merge it.
declare(Pass("DataflowUseInplaceCalls", screened=False, order=Order(final=True), rate=0.6))

# Functions.
for _name in ("ExpandTupleArguments", "RemoveUnusedOutputs", "RemoveUnusedParameters"):
    declare(Pass(_name, features=("functions",)))
declare(Pass("InlinePrivateFunctions", rate=0.6, features=("functions",)))
declare(Pass("LambdaLift", rate=0.5, features=("functions",)))

# Patterns of operators.
for _name in (
    "RemoveRedundantReshape",
    "ReorderPermuteDimsAfterConcat",
    "ReorderTakeAfterMatmul",
):
    declare(Pass(_name, by_pattern=True))
declare(Pass("CombineParallelMatmul", by_pattern=True))
declare(Pass("FuseTransposeMatmul", screened=False, order=Order(not_after=("LegalizeOps",))))
for _name in ("AdjustMatmulOrder", "ExpandMatmulOfSum"):
    declare(Pass(_name, by_pattern=True, accuracy=_REGROUPS))
for _name, _training in (
    ("DecomposeOpsForInference", False),
    ("DecomposeOpsForTraining", True),
    ("FoldBatchnormToConv2D", False),
):
    declare(
        Pass(
            _name,
            only_if=Condition(
                f"every batch_norm has training={_training}", _batch_norms_have(training=_training)
            ),
            by_pattern=True,
            accuracy=_REGROUPS,
        )
    )
declare(
    Pass(
        "OptimizeLayoutTransform",
        only_if=Condition(
            "one layout_transform undoes another, as after AlterOpImpl", _restores_its_layout
        ),
    )
)
declare(
    Pass(
        "ConvertLayout",
        source="relax.transform.ConvertLayout({desired})",
        fields=_desired_layouts,
        choices={
            "layouts": (("NHWC", "OHWI"), ("NHWC", "HWIO"), ("NCHW", "OIHW"), ("NCHW", "HWIO"))
        },
        # Each operator has its own rule for a new layout.
        broad=True,
        rate=0.6,
    )
)
declare(
    Pass(
        "FuseOpsByPattern",
        # It is for the caller to rule out a match whose inner values are used outside it.
        source="relax.transform.FuseOpsByPattern("
        '[("fused", relax.dpl.make_fused_bias_activation_pattern({head}, bias, activation), {{}}, '
        "lambda match: all(isinstance(var, relax.DataflowVar) "
        "and all(user in match.matched_bindings for user in match.var_usages[var]) "
        "for var, value in match.matched_bindings.items() "
        "if not value.same_as(match.matched_expr))) "
        'for bias in (True, False) for activation in ("relax.nn.relu", None)], '
        "bind_constants={bind_constants})",
        choices={
            "head": ("relax.matmul", "relax.nn.conv2d", "relax.multiply", "relax.add"),
            "bind_constants": (True, False),
        },
        order=Order(not_after=("FuseOpsByPattern",)),
        screened=False,
        rate=0.25,
    )
)

# Accuracy traded for speed.
declare(
    Pass(
        "FastMathTransform",
        screened=False,
        accuracy=Accuracy(rounding=4, functions=1e-4, finite_only=True),
        broad=True,
    )
)
declare(
    Pass(
        "ToMixedPrecision",
        choices={"out_dtype": ("float32", "float16")},
        order=Order(not_after=("ToMixedPrecision",)),
        only_if=Condition(
            "the program computes in float32 alone", _is_float32, dtypes=("float32",)
        ),
        accuracy=Accuracy(rounding=2, precision="float16", finite_only=True),
        broad=True,
        rate=0.5,
    )
)

# These change how the function is called.
declare(
    Pass(
        "BindSymbolicVars",
        source=f'relax.transform.BindSymbolicVars({{{{"n": {DRAWN_SIZES["n"]}}}}}, "main")',
        order=Order(not_after=("BindSymbolicVars",)),
        only_if=Condition(
            "there is a symbolic dim",
            lambda program: "n" in program.symbols,
            admits=_has_drawn_size,
        ),
        rate=0.4,
        features=("symbolic",),
    )
)
for _name, _source, _rate, _convention in (
    (
        "LiftTransformParams",
        "",
        0.25,
        '[*args[:{inputs}], *vm["main_transform_params"](args[{inputs}:])]',
    ),
    ("BundleModelParams", "", 0.1, "[*args[:{inputs}], args[{inputs}:]]"),
    ("BindParams", 'relax.transform.BindParams("main", {weights})', 0.15, "args[:{inputs}]"),
    (
        "LazyGetInput",
        "",
        0.1,
        "[*args[:{inputs}], lambda index, _name, weights=args[{inputs}:]: weights[index]]",
    ),
):
    declare(
        Pass(
            _name,
            source=_source,
            only_if=Condition("there are weights", _has_weights),
            convention=f"args = {_convention}",
            screened=_name != "LazyGetInput",
            rate=_rate,
            features=("weights",),
        )
    )

declare(
    Pass(
        "LazySetOutput",
        # What a callback is given may be written over as soon as it returns.
        call=_COPIED
        + """\
found = {{}}
vm["main"](*args[:{inputs}], lambda at, x: found.update({{at: copied(x)}}), *args[{inputs}:])
result = found if len(found) > 1 else found[0]""",
        hands_over=True,
        # It adds calls of the callback, which no dataflow block may hold.
        order=Order(("ToNonDataflow",), final=True),
        screened=False,
        rate=0.1,
    )
)
declare(
    Pass(
        "LazyTransformParams",
        source="tvm.transform.Sequential([relax.transform.ToNonDataflow(), "
        "relax.transform.RemovePurityChecking(), relax.transform.LazyTransformParams()])",
        before_run=_COPIED
        + """\
given, lifted = [], {}
tvm.register_global_func("get_item", lambda at: given[at], True)
tvm.register_global_func("set_item", lambda at, x: lifted.update({at: copied(x)}), True)""",
        convention="""\
given[:] = args[{inputs}:]
vm["main_transform_params"]()
args = [*args[:{inputs}], *(lifted[at] for at in sorted(lifted))]""",
        requires="register_global_func",
        order=Order(("LiftTransformParams",), final=True, not_after=("RemovePurityChecking",)),
        only_if=Condition("there are weights", _has_weights),
        screened=False,
        rate=0.1,
        features=("weights",),
    )
)

# The one derivative may not show a rule that forgets to undo a broadcast: the rule of the `add`
# that moves the operand does it instead.
_ADJOINTS_FIT = f"""\
forward = {{}}
for var in (x.var for block in mod["main_adjoint"].body.blocks for x in block.bindings):
    name, type_ = (var.name, var.ty) if hasattr(var, "ty") else (var.name_hint, var.struct_info)
    if hasattr(getattr(type_, "shape", None), "values"):
        seen = f"{{type_.dtype}}[{{','.join(str(int(dim)) for dim in type_.shape.values)}}]"
        name, is_adjoint, _ = name.partition("_adjoint")
        if seen != (right := forward.setdefault(name, seen)) and is_adjoint:
            misfit = f"{{name}} is {{seen}} where {{right}} is expected"
            raise AssertionError(f"{WRONG_ADJOINT} {{misfit}}")"""
declare(
    Pass(
        "Gradient",
        source='relax.transform.Gradient("main", mod["main"].params[0])',
        call=f"""\
plain = vm["main"](*args).numpy()
both = vm["main_adjoint"](*args)
{tuple_check("both", 2)}
{tuple_check("both[1]", 1)}
loss, (result,) = both
assert loss.numpy().tobytes() == plain.tobytes(), "{RUN_CHANGED} the loss\"""",
        checks=_ADJOINTS_FIT,
        order=Order(alone=True),
        only_if=Condition("it gives a scalar loss of a scalar, in float64", derivatives.is_loss),
        accuracy=Accuracy(differentiates=True),
        # Each operator has its own gradient.
        broad=True,
        screened=False,
    )
)

leave_out(
    "relax",
    {
        "serves code generators outside TVM": (
            "AllocateWorkspace",
            "AttachExternModules",
            "RunCodegen",
        ),
        "does what kernels written by its caller say": ("SplitCallTIRByPattern",),
        "is the old name of UpdateParamType": ("UpdateParamStructInfo",),
        "times its candidates, in other processes": (
            "FewShotTuning",
            "MetaScheduleTuneIRMod",
            "MetaScheduleTuneTIR",
        ),
        "runs as part of MetaSchedule": ("MetaScheduleApplyDatabase", "SplitLayoutRewritePreproc"),
        "needs several GPUs in a distributed session": (
            "IPCAllReduceRewrite",
            "LowerGPUIPCAllocStorage",
        ),
        "needs a CUDA device that captures graphs": ("RewriteCUDAGraph",),
        "rewrites only sampling operators, which are not drawn": ("DispatchSampling",),
        "is the old name of LowerRuntimeBuiltin": ("VMBuiltinLower",),
    },
)
