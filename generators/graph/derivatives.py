"""Programs of a scalar loss, and its derivative by finite differences.

The first parameter is a scalar too, which moves the other inputs along some direction. So one
derivative tests a whole gradient, and has the type of the program's own result.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from generators.core.bounds import Bounded, epsilon
from generators.core.evaluation import Evaluation
from generators.core.tensors import Inputs, TensorType
from generators.graph import edits
from generators.graph.builder import Builder
from generators.graph.inference import infer
from generators.graph.operator import OPERATORS, Need, Value
from generators.graph.program import Program

# The feature of a profile that asks for such programs.
LOSSES = "losses"
# Differences of narrower floats would be all rounding.
DTYPE = "float64"
# Those that TVM has a gradient for.
DIFFERENTIABLE = (
    *("add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "where", "matmul"),
    *("abs", "cos", "exp", "log", "negative", "sigmoid", "sin", "sqrt", "tanh"),
    *("sum", "mean", "variance", "cumsum", "triu", "take"),
    *("permute_dims", "concat", "split", "expand_dims", "reshape", "broadcast_to"),
    *("nn.relu", "nn.silu", "nn.softmax", "nn.log_softmax"),
    *("nn.cross_entropy_with_logits", "nn.nll_loss", "nn.conv2d", "nn.max_pool2d", "nn.avg_pool2d"),
)
# TVM states that it has none for the weights of this loss.
_OF_FIRST_OPERAND = ("nn.nll_loss",)
# What every loss is made with.
AROUND = ("add", "multiply", "sigmoid", "sum")
_SCALAR = TensorType((), DTYPE)
_STEP = 2.0**-17
_ROUNDINGS = 64
# Of a value's change over two steps. If its slope changes by more, it has a kink or a pole there.
_MOST_BEND = 1e-2
# Beyond this, a step is lost in rounding or a gradient's own terms may overflow.
_LARGEST = 1e6
# At zero their slope is infinite, and any way of differentiating gives NaN.
_SINGULAR = ("sqrt", "log", "power", "divide")


def is_loss(program: Program) -> bool:
    if not (program.params and len(program.outputs) == 1) or program.symbols:
        return False
    regions = {call.region for call in program.calls}
    one_block = len(regions) == 1 and regions.pop().kind == "dataflow"
    types, first = infer(program), program.params[0]
    scalars = types[first.name] == types[program.outputs[0]] == _SCALAR and not first.weight
    known = set(program.operators) <= set(DIFFERENTIABLE)
    return one_block and scalars and known and program.outputs == program.calls[-1].results


def _moved(g: Builder, along: Value, x: Value) -> Value:
    return g.call("add", x, g.call("multiply", along, g.fresh(x.shape, DTYPE, kind="input")))


def _first_operand(g: Builder, need: Need) -> Value:
    with g.leaves("input"):
        return g.pick(Need((DTYPE,), min_rank=need.min_rank, max_rank=need.max_rank, nonempty=True))


def _with_others_moved(g: Builder, along: Value) -> Value:
    """The last call again, with operands such as a divisor or a weight that move as well."""
    call = g.calls.pop()
    del g.values[-len(call.results) :]
    operands = list(map(g.value, call.args))
    for at, x in enumerate(operands[1:] * (call.op not in _OF_FIRST_OPERAND), 1):
        if x.dtype == DTYPE and g.chance(0.6):
            operands[at] = _moved(g, along, x)
    return g.call(call.op, *operands, **call.attrs)


def draw_loss(g: Builder) -> Program:
    along, x = g.fresh((), DTYPE, kind="input"), None
    for _ in range(g.choice((1, 1, 2, 3))):
        need = OPERATORS[name := g.choice(g.profile.operators)].first or Need()
        if x and not need.admits(x):
            continue
        x = x or _moved(g, along, _first_operand(g, need))
        g.apply(name, g.call("sigmoid", x) if need.domain else x)
        result = _with_others_moved(g, along)
        # An operator that picks its own operands may take an index or a mask.
        x = result if result.dtype == DTYPE else x
    assert x
    loss = g.call("sum", g.call("multiply", x, g.fresh(x.shape, DTYPE, kind="input")))
    return edits.with_canonical_names(g.finish([loss.name]))


def _is_smooth(below: Bounded, at: Bounded, above: Bounded) -> bool:
    if any((x.unknown | ~(np.abs(x.value) < _LARGEST)).any() for x in (below, at, above)):
        return False
    low, middle, high = (x.value.astype("float64") for x in (below, at, above))
    noise = below.radius + 2 * at.radius + above.radius
    return bool((np.abs(high - 2 * middle + low) <= _MOST_BEND * np.abs(high - low) + noise).all())


def _moves_exponent_of_negative(program: Program, values: Mapping[str, Bounded]) -> bool:
    """Such a power has no derivative, even where the exponent's own slope is zero."""
    moved = {program.params[0].name}
    for call in program.calls:
        if call.op == "power" and call.args[1] in moved and (values[call.args[0]].value < 0).any():
            return True
        if not moved.isdisjoint(call.args):
            moved.update(call.results)
    return False


def _backward_rounding(below: Evaluation, above: Evaluation) -> float:
    """A gradient sums slopes times products of values. Each rounds, though the sum may cancel."""
    pairs = [(x.value * 1.0, above.values[name].value * 1.0) for name, x in below.values.items()]
    slopes = sum(np.abs(high - low).sum() for low, high in pairs) / (2 * _STEP)
    largest = max(np.abs(low).max(initial=1.0) for low, _ in pairs)
    return float(_ROUNDINGS * epsilon(DTYPE) * slopes * largest**2)


@np.errstate(all="ignore")
def derivative(
    program: Program, inputs: Inputs, evaluate: Callable[[Inputs], Evaluation]
) -> Evaluation:
    """Unknown where any value is not smooth: at a kink, each way of differentiating has its own
    answer, even if a later call smooths the kink away."""
    name = program.params[0].name
    runs = [evaluate({**inputs, name: np.asarray(inputs[name] + k * _STEP)}) for k in range(-2, 3)]
    values = runs[2].values
    operands = (arg for call in program.calls if call.op in _SINGULAR for arg in call.args)
    regular = all((np.abs(values[arg].value) > 1 / _LARGEST).all() for arg in operands)
    regular = regular and not _moves_exponent_of_negative(program, values)
    smooth = all(_is_smooth(*(run.values[each] for run in runs[::2])) for each in values)
    f = [run.outputs[0].value for run in runs]
    near, far = (f[3] - f[1]) / (2 * _STEP), (f[4] - f[0]) / (4 * _STEP)
    # What is cut off shrinks with the square of the step, so `far` has four times as much of it.
    radius = 4 * np.abs(near - far) + sum(run.outputs[0].radius for run in runs) / _STEP
    radius += _backward_rounding(runs[1], runs[3])
    found = Bounded(np.asarray(near), np.asarray(radius), DTYPE)
    found = found.unknown_where(np.asarray(not (regular and smooth)))
    return Evaluation(values, (found,), witness="finite differences of the loss, in NumPy")
