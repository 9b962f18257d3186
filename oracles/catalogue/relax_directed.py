"""Relax's passes and rewriters that do what their caller says, each with a caller that is sound."""

from __future__ import annotations

from generators.core.bounds import Accuracy
from generators.core.tensors import Inputs
from generators.graph.program import Program
from generators.graph.symbols import DRAWN_SIZES, sizes_in
from oracles.catalogue.entry import Condition, Order, Pass, declare


def _is_flat(program: Program) -> bool:
    return not any(call.region.is_function for call in program.calls)


_FLAT = Condition("there is one function", _is_flat)
_FLAT_AND_STATIC = Condition(
    "there is one function, of static shapes",
    lambda program: _is_flat(program) and not program.symbols,
)

_PLACED = '''\
def placed(mod, count):
    """The first parameters of `main` are said to be on a virtual device, which is the CPU."""
    device = (relax if hasattr(relax, "VDevice") else tvm.ir).VDevice("llvm", 0)
    params = list(mod["main"].params)[:count]
    mod.update_global_info("vdevice", [device])

    def type_of(param):
        if any(map(param.same_as, params)):
            return relax.TensorType(param.ty.shape, param.ty.dtype, device)

    return relax.transform.UpdateParamType(type_of)(mod)
'''
declare(
    Pass(
        "UpdateParamType",
        definitions=_PLACED,
        source="(lambda mod: placed(mod, {count}))",
        choices={"count": (99, 1)},
        order=Order(not_after=("UpdateParamType", "BundleModelParams", "LazyGetInput")),
        only_if=_FLAT,
        # Each operator infers the device of its result.
        broad=True,
        slow=True,
        rate=0.1,
    )
)
declare(
    Pass(
        "UpdateVDevice",
        source="relax.transform.UpdateVDevice("
        '(relax if hasattr(relax, "VDevice") else tvm.ir)'
        '.VDevice({{"kind": "llvm", "opt-level": 1}}), 0)',
        requires="relax.transform.UpdateParamType",
        order=Order(("UpdateParamType", "RealizeVDevice")),
        spoils_input=True,
        rate=0.05,
        slow=True,
    )
)

_BOUNDED = '''\
def bounded(mod, sizes, outputs):
    """No symbolic dim is larger than this, so that memory can be planned before the run."""
    attrs = {"tir_var_upper_bound": sizes, "relax.memory_plan_dynamic_func_output": outputs}
    mod["main"] = mod["main"].with_attrs(attrs)
    return mod
'''


def _is_within_bounds(program: Program, inputs: Inputs) -> bool:
    return all(size <= DRAWN_SIZES[symbol] for symbol, size in sizes_in(program, inputs).items())


declare(
    Pass(
        "StateUpperBounds",
        definitions=_BOUNDED,
        source="(lambda mod: bounded(mod, {sizes}, {outputs}))",
        fields=lambda program, **_: {
            "sizes": {name: DRAWN_SIZES[name] for name in program.symbols}
        },
        choices={"outputs": (0, 1)},
        code="src/relax/transform/static_plan_block_memory.cc",
        order=Order(not_after=("StateUpperBounds",)),
        only_if=Condition(
            "there is a symbolic dim", lambda program: bool(program.symbols), _is_within_bounds
        ),
        screened=False,
        rate=0.3,
        features=("symbolic",),
    )
)

_TRANSPOSED = '''\
def transposed(mod):
    """Each kernel gives way to one that takes its tensors with their axes in reverse."""
    kernels, layouts = {}, {}
    for name, kernel in list(mod.functions_items()):
        if isinstance(kernel, tvm.tirx.PrimFunc):
            sch = tvm.s_tir.Schedule(kernel)
            blocks = sch.get_child_blocks(sch.get_sblock("root"))
            block = sch.get(blocks[0])
            regions = (*block.reads, *block.writes)
            touched = [x.source if hasattr(x, "source") else x.buffer for x in regions]
            ranks = [len(param.shape) for param in kernel.params]
            if len(blocks) > 1 or not all(ranks) or set(touched) != set(kernel.params):
                continue
            maps = [tvm.tirx.IndexMap.from_func(lambda *i: i[::-1], ndim=rank) for rank in ranks]
            for at, index_map in enumerate(maps):
                sch.transform_layout(blocks[0], sch.mod["main"].params[at], index_map)
            key = name.name_hint
            mod[name] = kernel.with_attr("operator_name", key)
            kernels[key], layouts[key] = sch.mod["main"].with_attr("operator_name", key), maps
    return relax.transform.AlterOpImpl(kernels, layouts)(mod)
'''
# Their kernels are one block, which reads each operand once.
_PLAIN = ("add", "subtract", "multiply", "maximum", "negative", "abs", "matmul", "permute_dims")
declare(
    Pass(
        "AlterOpImpl",
        definitions=_TRANSPOSED,
        source="transposed",
        requires="tirx.is_buffer_var",
        order=Order(("DispatchSortScan", "LegalizeOps"), not_after=("AlterOpImpl", "FuseOps")),
        only_if=Condition(
            "all shapes are static, and each kernel is one block",
            lambda program: not program.symbols and set(program.operators) <= set(_PLAIN),
        ),
        screened=False,
    )
)

_PARTITIONED = '''\
def partitioned(mod, skipped):
    """As for a library that has every operator but each `skipped`-th of the module's."""
    calls = []
    relax.analysis.post_order_visit(mod["main"], calls.append)
    calls = [x for x in calls if isinstance(x, relax.Call) and isinstance(x.op, tvm.ir.Op)]
    arities = sorted({(str(call.op.name), len(call.args)) for call in calls})
    patterns = [
        (f"library.{name}", relax.dpl.is_op(name)(*(relax.dpl.wildcard() for _ in range(arity))))
        for at, (name, arity) in enumerate(arities, 1)
        if at % skipped and "call_" not in name
    ]
    mod = relax.transform.FuseOpsByPattern(patterns, bind_constants=False)(mod)
    return relax.transform.MergeCompositeFunctions()(mod)


def unmarked(mod):
    """There is no such library, so TVM compiles its functions as any others."""
    for name, function in list(mod.functions_items()):
        if "Codegen" in function.attrs:
            mod[name] = function.without_attr("Codegen").without_attr("global_symbol")
    return relax.transform.LambdaLift()(mod)
'''
declare(
    Pass(
        "MergeCompositeFunctions",
        definitions=_PARTITIONED,
        source="(lambda mod: unmarked(partitioned(mod, {skipped})))",
        choices={"skipped": (99, 2, 3)},
        order=Order(alone=True),
        only_if=_FLAT_AND_STATIC,
        screened=False,
        rate=0.15,
    )
)

_REWRITTEN = '''\
def rewritten(mod):
    """By identities, each of which holds only where its whole pattern matches."""
    op, is_op = relax.op, relax.dpl.is_op
    x, y, z = (relax.dpl.wildcard() for _ in range(3))
    real = x.has_dtype("float32") | x.has_dtype("float64")
    times, over, plus = is_op("relax.multiply"), is_op("relax.divide"), is_op("relax.add")
    any_two = relax.dpl.wildcard(), relax.dpl.wildcard()
    rules = [
        (times(real, x), lambda m: op.square(m[x])),
        (is_op("relax.subtract")(real, y), lambda m: m[x] + op.negative(m[y])),
        (is_op("relax.greater")(x, y), lambda m: op.less(m[y], m[x])),
        # Two sums are not multiplied out: that would cancel far worse than either does.
        (times(real & ~plus(*any_two), plus(y, z)), lambda m: m[x] * m[y] + m[x] * m[z]),
        (times(over(real, y), relax.dpl.is_const() & z), lambda m: m[z] * m[x] / m[y]),
        (
            is_op("relax.sum")(real).has_attr({"keepdims": False, "axis": [0]}),
            lambda m: op.squeeze(op.sum(m[x], [0], keepdims=True), [0]),
        ),
        (
            is_op("relax.abs")(real.has_shape([2, 2])),
            lambda m: op.reshape(op.abs(op.reshape(m[x], [4])), [2, 2]),
        ),
    ]
    for pattern, rule in rules:
        mod["main"] = relax.dpl.rewrite_call(pattern, lambda _, m: rule(m), mod["main"])
    return mod
'''
declare(
    Pass(
        "RewriteByPattern",
        definitions=_REWRITTEN,
        source="rewritten",
        requires="relax.dpl.rewrite_call",
        code="src/relax/ir/dataflow_expr_rewriter.cc",
        accuracy=Accuracy(rounding=4, regroups=True, finite_only=True),
        by_pattern=True,
        slow=True,
        rate=0.15,
    )
)
