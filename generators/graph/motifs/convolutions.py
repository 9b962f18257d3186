"""Convolutions and dense layers, with what passes fold into them or move across them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from generators.core import dtypes
from generators.core.tensors import IllTyped
from generators.graph.builder import Builder
from generators.graph.motifs import parts
from generators.graph.motifs.motif import motif
from generators.graph.motifs.parts import detour, image, parameter_kind, per_channel, start, step
from generators.graph.operator import Value
from generators.graph.operators.windows import draw_layout

# By what they do with the axes.
_LAYOUT_SENSITIVE = (
    parts.REDUCTIONS,
    ("squeeze", "expand_dims"),
    (*parts.POOLS, "image.resize2d", "nn.pad", "nn.conv2d", "nn.conv2d_transpose"),
    (*parts.NORMS, "nn.softmax", "nn.log_softmax", "nn.prelu", "nn.bias_add", "add", "multiply"),
    (
        *("permute_dims", "concat", "split", "strided_slice", "take", "repeat", "tile", "flip"),
        *("stack", "cumsum", "gather_elements", "scatter_elements"),
    ),
)
LAYOUT_PASSES = ("ConvertLayout", "AlterOpLayout")


def convolved(g: Builder, x: Value) -> tuple[Value, int]:
    """Any conv2d of `x`, and the axis of its channels."""
    y = g.apply("nn.conv2d", x)
    attrs = g.calls[-1].attrs
    return y, (attrs["out_layout"] or attrs["data_layout"]).index("C")


def _narrowest(g: Builder, x: Value, draws: int) -> Value:
    """A conv2d that has a single channel, if one of so many draws gives that."""
    for _ in range(draws - 1):
        mark = g.mark()
        y, axis = convolved(g, x)
        if y.shape[axis] == 1:
            return y
        g.undo(mark)
    return convolved(g, x)[0]


def _follow_layout(g: Builder, first: Value) -> None:
    x = first
    for _ in range(g.choice((1, 2, 3, 4))):
        x = step(g, first if g.chance(0.6) else x, parts.UNARY, 0.1)
        names = [name.replace("2d", f"{first.rank - 2}d") for name in g.choice(_LAYOUT_SENSITIVE)]
        if options := parts.suited(g, list(filter(g.permits, names)), x):
            x = step(g, x, [g.choice(options)])


@motif("nn.conv1d", "nn.conv3d", feeds=LAYOUT_PASSES[:1])
def after_other_convolution(g: Builder) -> None:
    """A convolution of one or three dims, used by operators that must follow its layout."""
    dims = g.choice((1, 3))
    shape = tuple(g.integer(least, 4) for least in (1, 1, *(2,) * dims))
    x = g.fresh(shape, g.dtype(dtypes.NUMBERS), kind="input")
    with g.leaves(parameter_kind(g, 0.7)):
        first = g.apply(f"nn.conv{dims}d", x)
    _follow_layout(g, first)


@motif("nn.conv2d", feeds=LAYOUT_PASSES, weight=3)
def after_convolution(g: Builder) -> None:
    """A convolution, used by operators that must follow a change of its layout."""
    x = image(g)
    with g.leaves(parameter_kind(g, 0.7)):
        # A dim of 1 may be broadcast, dropped or left unblocked, so it is where layouts go wrong.
        first = _narrowest(g, x, g.choice((1, 4)))
    _follow_layout(g, first)


@motif(
    "nn.conv2d",
    "nn.batch_norm",
    feeds=("FoldBatchnormToConv2D", "SimplifyInference", "DecomposeOpsForInference"),
    dtypes=dtypes.FLOATS,
)
def normalised_convolution(g: Builder) -> None:
    """A convolution and a batch normalisation, mostly with constant parameters."""
    x = image(g, dtypes.FLOATS)
    with g.leaves(parameter_kind(g, 0.85)):
        x = step(g, detour(g, convolved(g, x)[0]), ["nn.batch_norm"])
    step(g, x, parts.ACTIVATIONS, 0.3)


@motif(
    feeds=(
        "DecomposeOpsForInference",
        "DecomposeOpsForTraining",
        "SimplifyInference",
        "FastMath",
        "FastMathTransform",
    ),
    dtypes=dtypes.FLOATS,
)
def composite_layer(g: Builder) -> None:
    """Layers that passes spell out or approximate: normalisations, softmax and dropout."""
    x = start(g, dtypes.FLOATS, least=2)
    for _ in range(g.integer(1, 2)):
        others = ("nn.softmax", "nn.dropout", "exp", "erf", "tanh")
        x = step(g, x, g.choice((parts.NORMS, ("nn.batch_norm", "nn.layer_norm"), others)))


@motif(
    "nn.conv2d",
    "multiply",
    feeds=(
        "FoldScaleAxis",
        "ForwardFoldScaleAxis",
        "BackwardFoldScaleAxis",
        "CanonicalizeOps",
        "FuseOpsByPattern",
        "ToMixedPrecision",
    ),
    weight=1.5,
)
def scaled_layer(g: Builder) -> None:
    """A convolution or dense layer with scales before or behind it, across biases and relus."""
    dense = g.permits("nn.dense") and g.chance(0.25)
    x = start(g, least=2, most=2) if dense else image(g)

    def between(x: Value, axis: int) -> Value:
        x = per_channel(g, "add", x, axis, 0.35)
        return detour(g, step(g, x, ("nn.relu", "nn.leakyrelu"), 0.35))

    before = g.chance(0.55)
    with g.leaves(parameter_kind(g, 0.85)):
        if before:
            axis = 1 if dense else draw_layout(g, 2).index("C")
            x = between(per_channel(g, "multiply", x, axis), axis)
        y, axis = (step(g, x, ["nn.dense"]), 1) if dense or not x.size else convolved(g, x)
        if not dense and g.chance(0.15):
            y = parts.combined(g, y, _sibling(g, resized=False), ["add"])
        if not before or g.chance(0.3):
            per_channel(g, "multiply", between(y, axis), axis)


def _sibling(g: Builder, resized: bool) -> Value:
    """The last convolution again, with another weight."""
    call = next(call for call in reversed(g.calls) if call.op == "nn.conv2d")
    x, weight = (g.value(name) for name in call.args)
    shape = list(weight.shape)
    if resized and call.attrs["groups"] == 1:
        shape[call.attrs["kernel_layout"].index("O")] = g.dim(8)
    return g.call(call.op, x, g.fresh(tuple(shape), weight.dtype), **call.attrs)


@motif("nn.conv2d", feeds=("CombineParallelConv2D", "BatchingOps", *LAYOUT_PASSES))
def parallel_convolutions(g: Builder) -> None:
    """Convolutions of one input, mostly with equal attributes and followed by the same calls."""
    x = image(g)
    follower, activation = g.choice(("add", "multiply", "")), g.choice(parts.ACTIVATIONS)
    activated, branches = g.chance(0.5), []
    with g.leaves(parameter_kind(g, 0.3)):
        for index in range(g.choice((3, 3, 2, 4))):
            if not index or g.chance(0.1):
                y, axis = convolved(g, x)
            else:
                y = _sibling(g, resized=g.chance(0.5))
            y = per_channel(g, follower, y, axis, 0.95) if follower else y
            branches.append(step(g, y, [activation], 0.95 * activated))
    rests = {replace(y, name="", shape=y.shape[:axis] + y.shape[axis + 1 :]) for y in branches}
    if len(rests) == 1 and g.permits("concat") and g.chance(0.5):
        g.call("concat", *branches, axis=axis)


@motif("nn.pad", feeds=("FoldExplicitPadding",))
def padded_window(g: Builder) -> None:
    """Padding, mostly of the spatial axes and with zeros, before a convolution or a pool."""
    dims = g.choice((2, 2, 2, 1, 3))
    layout = draw_layout(g, dims)
    shape = tuple(g.dim(4) if letter in "NC" else g.integer(2, 4) for letter in layout)
    x = g.operand(shape, g.dtype(dtypes.NUMBERS))
    if g.chance(0.25):
        x = g.apply("nn.pad", x)
    else:
        widths = [0 if letter in "NC" else g.integer(0, 2) for letter in layout for _ in "<>"]
        x = g.call("nn.pad", x, pad_width=tuple(widths), pad_value=float(g.chance(0.15)))
    name = f"nn.{g.choice(('conv', 'max_pool', 'avg_pool'))}{dims}d"
    x, mark = detour(g, x), g.mark()
    # Mostly in the layout that was padded for, and then mostly with no padding of its own.
    for _ in range(g.choice((1, 6, 6, 6))):
        g.undo(mark)
        if step(g, x, [name]) is x:
            return
        if layout in (call := g.calls[-1]).attrs.values():
            if g.chance(0.6):
                with suppress(IllTyped):
                    g.call(
                        name, *map(g.value, call.args), **{**call.attrs, "padding": (0,) * 2 * dims}
                    )
                    del g.calls[-2], g.values[-2]
            return


@motif(
    "nn.space_to_batch_nd",
    "nn.conv2d",
    "nn.batch_to_space_nd",
    feeds=("FlattenAtrousConv",),
    dtypes=("float32",),
    weight=0.5,
)
def convolution_of_blocks(g: Builder) -> None:
    """A dilated convolution as TensorFlow writes it, mostly padded to keep its size."""
    x = g.operand((g.integer(1, 2), g.integer(3, 6), g.integer(3, 6), g.dim(3)), "float32")
    block, window = (g.integer(1, 3), g.integer(1, 3)), (g.integer(1, 3), g.integer(1, 3))
    widths: list[int] = []
    crops: list[int] = []
    for size, step_, taps in zip(x.shape[1:3], block, window, strict=True):
        total = (taps - 1) * step_ if g.chance(0.8) else g.integer(0, 4)
        extra = -(size + total) % step_
        widths, crops = [*widths, total // 2, total - total // 2 + extra], [*crops, 0, extra]
    y = g.call("nn.space_to_batch_nd", x, block=block, widths=tuple(widths))
    weight = g.fresh((*window, x.shape[3], g.dim(3)), x.dtype)
    y = g.call("nn.conv2d", y, weight, data_layout="NHWC", kernel_layout="HWIO")
    g.call("nn.batch_to_space_nd", y, block=block, widths=tuple(crops))
