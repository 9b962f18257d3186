"""Eager PyTorch, the witness of its modules.

Each call runs on the very tensors that the calls before it gave, so that a change in place shows
through every view. Radii are kept for each storage, and viewed as its tensors are.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
import torch

from generators.core.bounds import UNKNOWN, Bounded, WouldTrap
from generators.core.dtypes import is_float
from generators.core.evaluation import Evaluation
from generators.core.tensors import Array, IllTyped, Inputs, array_of
from generators.model.edits import operands
from generators.model.inputs import leaf_values
from generators.model.program import INPUT, Model, Node
from generators.model.spread import Rounding, bounded, gap, interpolated, wrapped
from generators.model.turning import with_wide_operands_unknown
from generators.torch.operators import RULES
from generators.torch.rule import BRANCHES, COND, INTEGERS, PLACES, REJECTED
from generators.torch.source import all_leaves, call_source, predicate_source

# A process with threads cannot be forked.
torch.set_num_threads(1)

_RECURRENT = {"aten.lstm": torch.nn.LSTM, "aten.gru": torch.nn.GRU, "aten.rnn_tanh": torch.nn.RNN}
_ORDERING = ("aten.argmax", "aten.argmin", "aten.max", "aten.min")


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<call>", "eval")


def _call(code: CodeType, tensors: Mapping[str, Any]) -> list[Any]:
    try:
        result = eval(code, {"torch": torch}, tensors)
    except Exception as error:
        raise WouldTrap(f"{REJECTED}: {str(error)[:300]}") from None
    results = list(result) if isinstance(result, tuple | list) else [result]
    if not all(isinstance(x, torch.Tensor) for x in results):
        raise WouldTrap(f"{REJECTED}: a result is no tensor")
    return results


def _tensor(array: Array) -> Any:
    return torch.from_numpy(array).clone(memory_format=torch.contiguous_format)


def _compute(code: CodeType, arrays: Mapping[str, Array]) -> list[Array]:
    return [x.numpy() for x in _call(code, {name: _tensor(x) for name, x in arrays.items()})]


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _check_writes(node: Node, tensors: Mapping[str, Any], held: set[int]) -> None:
    """Raises `WouldTrap` where PyTorch does not say which of two writes comes last."""
    if "self" not in node.slots:
        return
    target = tensors[node.args[node.slots.index("self")]]
    if RULES[node.op].in_place:
        others = [tensors[arg] for arg in node.args[1:] if arg]
        if _storage(target) in held.union(map(_storage, others)):
            raise WouldTrap("it changes an operand, or a tensor of the module")
        if any(n > 1 and not step for n, step in zip(target.shape, target.stride(), strict=True)):
            raise WouldTrap("it changes elements that share a place")
    counts = torch.zeros(target.shape)
    if node.op.startswith("aten.scatter"):
        index = tensors[node.args[node.slots.index("index")]]
        counts.scatter_add_(node.attrs["dim"], index, torch.ones(index.shape))
    elif node.op.startswith("aten.index_put") and not node.attrs.get("accumulate"):
        pairs = zip(node.slots, node.args, strict=True)
        places = [tensors.get(arg) for slot, arg in pairs if slot == "indices"]
        torch.ops.aten.index_put_(counts, places, torch.ones(()), True)
    if (counts > 1).any():
        raise WouldTrap("a place is written twice")


def _check_recurrent(node: Node, tensors: Mapping[str, Any]) -> None:
    """`torch.nn` gives a recurrent layer's weights and states their shapes. ATen broadcasts any."""
    if not (layer := _RECURRENT.get(node.op)):
        return
    pairs = [(slot, tensors[arg]) for slot, arg in zip(node.slots, node.args, strict=True)]
    x = tensors[node.args[0]]
    states, weights = ([t for slot, t in pairs if slot == name] for name in ("hx", "params"))
    options = {name: node.attrs[name] for name in ("num_layers", "batch_first", "bidirectional")}
    try:
        options |= {"bias": node.attrs["has_biases"], "dtype": x.dtype, "device": "meta"}
        module = layer(x.shape[-1], states[0].shape[-1], **options)
        module.check_forward_args(x, states if len(states) > 1 else states[0], None)
    except (IndexError, RuntimeError, ValueError) as error:
        raise WouldTrap(f"{REJECTED}: {error}") from None
    if [w.shape for w in weights] != [w.shape for w in module.parameters()]:
        raise WouldTrap(f"{REJECTED}: the weights do not fit the hidden state")


def _overflows(node: Node, values: Mapping[str, Bounded], result: Bounded) -> Any:
    """Where an integer result is not what real numbers give. Bit operators have no such form."""
    data = {arg for slot, arg in zip(node.slots, node.args, strict=True) if slot not in PLACES}
    wide = {n: x.value.astype("float64" if n in data else x.dtype) for n, x in values.items()}
    attrs = {**node.attrs, "dtype": "float64"} if "dtype" in node.attrs else node.attrs
    try:
        ideal = _compute(_compiled(call_source(replace(node, attrs=attrs))), wide)[0]
    except WouldTrap:
        return False
    limits = np.iinfo(result.dtype)
    return ~((ideal > limits.min - 1) & (ideal < limits.max + 1))


def _has_rival(low: Array, high: Array) -> Array:
    """Whether each interval meets another of its row. Beside a NaN, all do."""
    order = np.argsort(low, -1)
    low, high = (np.take_along_axis(ends, order, -1) for ends in (low, high))
    meets = np.isnan(low + high).any(-1, keepdims=True) | np.zeros(low.shape, bool)
    meets[..., 1:] |= low[..., 1:] <= np.maximum.accumulate(high, -1)[..., :-1]
    meets[..., :-1] |= high[..., :-1] >= low[..., 1:]
    return np.take_along_axis(meets, np.argsort(order, -1), -1)


def _ties(node: Node, x: Bounded, indices: Array) -> Any:
    """Where an index might as well point at another element of its row."""
    if (x.exact and (not RULES[node.op].ties or node.attrs.get("stable"))) or not indices.size:
        return False
    dim = node.attrs.get("dim", None if node.op in _ORDERING else -1)
    if "pool" in node.op or dim is None or not x.rank:
        # A pool's indices count within a plane.
        axes = int(node.op.partition("pool")[2][:1] or x.rank)
        rows, dim = math.prod(x.shape[: x.rank - axes]), -1
        low, high, picks = (a.reshape(rows, -1) for a in (x.low, x.high, indices))
    else:
        low, high = x.low, x.high
        picks = indices if indices.ndim == x.rank else np.expand_dims(indices, dim)
    tied = np.moveaxis(_has_rival(*(np.moveaxis(a, dim, -1) for a in (low, high))), -1, dim)
    return np.take_along_axis(tied, picks, dim).reshape(indices.shape)


def _is_on_a_grid(node: Node, values: Mapping[str, Bounded]) -> bool:
    """Small quarters compare and divide so that no rounding can cross a step."""
    numbers = [x for x in node.attrs.values() if isinstance(x, int | float)]
    arrays = (np.array(numbers, float), *(x.value.astype(float) for x in values.values()))
    is_exact = all(x.exact for x in values.values()) and not node.attrs.get("decimals")
    return is_exact and all(((np.abs(a) <= 16) & (4 * a % 1 == 0)).all() for a in arrays)


def _promoted(values: Mapping[str, Bounded], dtype: str) -> dict[str, Bounded]:
    """PyTorch widens operands before it computes, so their own precision excuses nothing."""
    return {
        name: replace(x, dtype=dtype) if is_float(x.dtype) and np.can_cast(x.dtype, dtype) else x
        for name, x in values.items()
    }


def _with_own_error(
    results: list[Bounded], code: CodeType, values: Mapping[str, Bounded]
) -> list[Bounded]:
    """PyTorch rounds too, and shaking misses that where a formula cancels whatever its operands
    are. The exact result must be a right one, so the radius reaches what float64 gives."""
    if not any(is_float(x.dtype) and x.dtype != "float64" for x in values.values()):
        return results
    wide = {
        n: x.value.astype("float64" if is_float(x.dtype) else x.dtype) for n, x in values.items()
    }
    try:
        finer = _compute(code, wide)
    except WouldTrap:
        return results
    return [
        replace(x, radius=x.radius + gap(x.value, y))
        if is_float(x.dtype) and x.shape == y.shape
        else x
        for x, y in zip(results, finer, strict=True)
    ]


def _bounds(node: Node, code: CodeType, values: Mapping[str, Bounded], dtype: str) -> list[Bounded]:
    """`dtype` is that of its first result."""
    rule = RULES[node.op]
    if rule.mixes or "dtype" in node.attrs:
        values = _promoted(values, dtype)
    steady = list(values) if rule.steps and _is_on_a_grid(node, values) else []
    rounding = Rounding.NONE if rule.exact else Rounding.ONCE if rule.view else Rounding.FORMULA
    results = bounded(
        partial(_compute, code), with_wide_operands_unknown(node, values), rounding, steady
    )
    if rounding is Rounding.FORMULA:
        results = _with_own_error(results, code, values)
    if "upsample" in node.op or "grid_sampler" in node.op:
        image = values[node.args[0]]
        results[0] = interpolated(results[0], image, sum(image.shape[2:]), results[0].dtype)
    by_numbers = not any(isinstance(value, str) for value in node.attrs.values())
    if node.op in ("aten.fmod", "aten.remainder") and is_float(results[0].dtype) and by_numbers:
        given = dict(zip(node.slots, map(values.get, node.args), strict=True))
        pair = (given.get(x) or Bounded.of(float(node.attrs[x])) for x in ("self", "other"))
        results[0] = wrapped(results[0], *pair)
    if node.op.endswith("_aa"):
        # For one column PyTorch copies the first row, though it is right on the transposed image.
        results[0] = results[0].unknown_where(np.asarray(results[0].shape[-1] == 1))
    if not rule.exact and results[0].dtype in INTEGERS:
        results[0] = results[0].unknown_where(_overflows(node, values, results[0]))
    if (rule.ties or node.op in _ORDERING) and (len(results) > 1 or ".arg" in node.op):
        results[-1] = results[-1].unknown_where(
            _ties(node, values[node.args[0]], results[-1].value)
        )
    return results


class _Run:
    def __init__(self, model: Model, inputs: Inputs) -> None:
        flat = replace(model, leaves=tuple(all_leaves(model)))
        self.tensors = {name: _tensor(x) for name, x in leaf_values(flat, inputs).items()}
        self._held = {_storage(self.tensors[x.name]) for x in flat.leaves if x.form != INPUT}
        self._radii: dict[int, Any] = {}

    def _radius(self, tensor: Any) -> Any:
        if (key := _storage(tensor)) not in self._radii:
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            self._radii[key] = torch.zeros(count, dtype=torch.float64)
        return self._radii[key].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def value(self, name: str) -> Bounded:
        """As it is now."""
        tensor = self.tensors[name]
        return replace(
            Bounded.of(tensor.numpy().copy()), radius=self._radius(tensor).numpy().copy()
        )

    def _branch(self, node: Node) -> None:
        """Both branches are run: an export traces both, and neither may change a tensor."""
        source, x = predicate_source(node), self.value(node.args[0])
        if not (x.rank if node.attrs else x.exact and x.dtype == "bool" and x.value.size == 1):
            raise WouldTrap("a predicate is not one known truth value")
        arms = []
        for body in (node.bodies[key] for key in BRANCHES):
            for inner in body.nodes:
                if RULES[inner.op].in_place:
                    raise WouldTrap(f"{REJECTED}: a branch changes a tensor")
                self.step(inner)
            arms.append([self.value(name) for name in body.outputs])
        first, second = ([(x.shape, x.dtype) for x in arm] for arm in arms)
        if first != second or len(first) != len(node.results):
            raise WouldTrap(f"{REJECTED}: the branches give different types")
        holds = eval(_compiled(source), {}, self.tensors)
        for name, result in zip(node.results, arms[not holds], strict=True):
            self.tensors[name] = _tensor(array_of(result.value, result.dtype))
            self._radius(self.tensors[name]).numpy()[...] = result.radius

    def step(self, node: Node) -> None:
        if node.op == COND:
            self._branch(node)
            return
        rule, code = RULES[node.op], _compiled(call_source(node))
        given = {name: self.tensors[name] for name in operands(node)}
        before = {name: self.value(name) for name in given}
        # PyTorch has some kernels that it does not document, such as convolutions of integers.
        if before and next(iter(before.values())).dtype not in rule.dtypes:
            raise WouldTrap(f"{REJECTED}: {node.op} is not meant for this dtype")
        data = (x for slot, x in zip(node.slots, node.args, strict=True) if slot not in PLACES)
        if not rule.mixes and len({before[x].dtype for x in data if x}) > 1:
            raise WouldTrap(f"{REJECTED}: {node.op} is not meant for mixed dtypes")
        # It then shifts the image, and loses the corners that its manual says it keeps.
        if node.op.endswith("_aa") and node.attrs.get("align_corners"):
            raise WouldTrap("eager PyTorch and its manual differ on antialiasing with corners")
        _check_recurrent(node, given)
        results = _call(code, given)
        if len(results) != len(node.results):
            raise WouldTrap(f"{REJECTED}: {node.op} gives {len(results)} results")
        _check_writes(node, given, self._held)
        self.tensors.update(zip(node.results, results, strict=True))
        shared = set(map(_storage, given.values()))
        if rule.arbitrary:
            self._radius(results[0].zero_()).fill_(UNKNOWN)
        elif rule.in_place or not all(_storage(x) in shared for x in results):
            bounds = _bounds(node, code, before, str(results[0].dtype).removeprefix("torch."))
            for tensor, x in zip(results, bounds, strict=True):
                self._radius(tensor).numpy()[...] = x.radius


def evaluate(model: Model, inputs: Inputs) -> Evaluation | str:
    """Or why the model has no meaning on these inputs."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            run = _Run(model, inputs)
            values = {name: run.value(name) for name in run.tensors}
            for node in model.nodes:
                run.step(node)
                values |= {name: run.value(name) for name in node.results}
    except (WouldTrap, IllTyped) as reason:
        return str(reason)
    for name, x in values.items():
        if (stated := model.types.get(name)) and (stated.shape, stated.dtype) != (x.shape, x.dtype):
            return f"on these inputs {name} is not {stated}"
    return Evaluation(values, tuple(map(run.value, model.outputs)))
