"""What an ONNX model gives, by onnxruntime and by ONNX's reference evaluator, node by node."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from onnx import checker, defs, shape_inference

from generators.core.bounds import UNKNOWN, Bounded, WouldTrap
from generators.core.dtypes import is_float
from generators.core.evaluation import Evaluation
from generators.core.tensors import Array, IllTyped, Inputs, TensorType, array_of
from generators.model import edits, spread
from generators.model.program import Model, Node
from generators.model.spread import Compute, Rounding
from generators.model.turning import with_wide_operands_unknown
from generators.onnx import meaning
from generators.onnx.proto import to_proto
from oracles.backends.witnesses.onnx_runtimes import (
    BadAttribute,
    CannotRun,
    by_onnxruntime,
    by_reference,
    model_of,
)
from oracles.outcome import Disagreement

_RUNTIME, _REFERENCE = "onnxruntime", "ONNX's reference evaluator"
_GROUP = "group"
_MOST_KEPT = 200


def _alike(op: str, version: int) -> list[int]:
    """This opset, and the one before the operator last changed, if it only gained dtypes then."""
    with suppress(defs.SchemaError):
        now = defs.get_schema(op, version)
        before = defs.get_schema(op, now.since_version - 1)
        if (before.doc, set(before.attributes)) == (now.doc, set(now.attributes)):
            return [version, now.since_version - 1]
    return [version]


def _converting(run: Compute, dtypes: Mapping[str, str], given: Mapping[str, Array]) -> Any:
    return run({**given, **{name: array_of(given[name], dtypes[name]) for name in dtypes}})


class _Runtimes:
    """For some nodes on operands of certain types."""

    def __init__(self, nodes: Sequence[Node], types: Mapping[str, TensorType], version: int):
        self._nodes, self._types, self._version = nodes, types, version
        self._model = model_of(nodes, types, version)
        self.reference = by_reference(self._model)
        self.runtime: Compute | None = None
        with suppress(CannotRun):
            self.runtime = by_onnxruntime(self._model)

    @cached_property
    def stand_in(self) -> Compute | None:
        """onnxruntime at a usual dtype or an earlier opset, where it lacks these nodes' own. It may
        only object. Unlike the reference, it does so to an index out of range."""
        own = next((type_.dtype for type_ in self._types.values()), "")
        usual_dtypes = ("float32",) if is_float(own) else ("int64", "int32", "float32")
        node, alike = self._nodes[-1], [n for n, t in self._types.items() if t.dtype == own]
        # Sizes and axes must stay int64 beside data of that dtype.
        settings = {arg for at, arg in enumerate(node.args) if meaning.is_setting(node, at)}
        for kept, version, usual in product(
            (set[str](), settings), _alike(node.op, self._version), usual_dtypes
        ):
            changed = {n: replace(self._types[n], dtype=usual) for n in alike if n not in kept}
            model = model_of(self._nodes, {**self._types, **changed}, version)
            try:
                run = by_onnxruntime(model)
            except WouldTrap as trap:
                if isinstance(trap, BadAttribute):
                    raise
            else:
                return partial(_converting, run, dict.fromkeys(changed, usual))
        return None


_kept: dict[str, _Runtimes] = {}


def _runtimes(nodes: Sequence[Node], values: Mapping[str, Bounded], version: int) -> _Runtimes:
    types = {name: TensorType(x.shape, x.dtype) for name, x in values.items()}
    if (key := repr((nodes, types, version))) not in _kept:
        if len(_kept) > _MOST_KEPT:
            _kept.clear()
        _kept[key] = _Runtimes(nodes, types, version)
    return _kept[key]


def _difference(found: Sequence[Bounded], others: Sequence[Array]) -> str | None:
    if len(found) != len(others):
        return "the number of results"
    for x, other in zip(found, others, strict=True):
        # Dtypes are held to ONNX's own inference instead. NumPy widens some as it computes.
        if x.shape != other.shape:
            return f"the shape {list(x.shape)} against {list(other.shape)}"
        # A stand-in has had its operands rounded to its own dtype.
        coarser = (x.dtype, other.dtype.name) == ("float64", "float32")
        slack = np.finfo(other.dtype).eps * np.abs(np.nan_to_num(x.value)) if coarser else 0
        differs = spread.gap(x.value, array_of(other, x.dtype)) > x.radius + slack
        # Nor can it confirm a value that its dtype does not hold.
        held = array_of(array_of(x.value, other.dtype.name), x.dtype)
        is_lost = np.isinf(held) & np.isfinite(x.value) if is_float(x.dtype) else held != x.value
        if (differs & ~is_lost).any():
            return "values"
    return None


def _grouped(model: Model) -> Model:
    """Each node that takes a sequence or an optional is joined with the nodes that made that."""
    makers: dict[str, list[Node]] = {}
    nodes = []
    for node in model.nodes:
        before = {n.results: n for arg in node.args for n in makers.get(arg, ())}
        group = [*before.values(), node]
        if node.op in meaning.GIVE_NO_TENSOR:
            makers[node.results[0]] = group
        elif before:
            body = Model((), tuple(group), (), {})
            nodes.append(Node(node.results, node.op, (), (), bodies={_GROUP: body}))
        else:
            nodes.append(node)
    return replace(model, nodes=tuple(nodes))


class _Witnesses:
    def __init__(self, version: int) -> None:
        self.version = version
        # By witness, the operators that only it could run.
        self.alone: dict[str, set[str]] = {}

    def _branch(self, node: Node, values: Mapping[str, Bounded]) -> Sequence[Bounded]:
        if not (condition := values[node.args[0]]).exact or condition.value.size != 1:
            raise WouldTrap("the condition is not known")
        # An importer converts both, so the one that is not taken must be valid too.
        outputs = {
            name: spread.evaluate(_grouped(body), {}, self.results, values).outputs
            for name, body in node.bodies.items()
        }
        return outputs["then_branch" if condition.value.all() else "else_branch"]

    def results(self, node: Node, values: Mapping[str, Bounded]) -> Sequence[Bounded]:
        if node.op == "If":
            return self._branch(node, values)
        values = with_wide_operands_unknown(node, values)
        args = [values.get(arg) for arg in node.args]
        meaning.check_defined(node, args)
        values = meaning.with_rounded_coordinates(node, values)
        nodes = node.bodies[_GROUP].nodes if _GROUP in node.bodies else (node,)
        runtimes = _runtimes(nodes, values, self.version)
        steady = [arg for at, arg in enumerate(node.args) if meaning.is_setting(node, at)]
        rounding = meaning.rounding(node, args)
        numbered = meaning.with_numbered_pixels(node, values)
        # A stand-in could not confirm more than its own digits.
        finest = meaning.finest(node) if runtimes.runtime else meaning.SINGLE_EPSILON

        def bounded(run: Compute) -> list[Bounded]:
            found = spread.bounded(run, values, rounding, steady, finest)
            if meaning.interpolates(node) and (image := args[0]) and is_float(image.dtype):
                # Whatever the image's dtype, ONNX holds scales in float32.
                return [spread.interpolated(found[0], image, sum(image.shape), "float32")]
            if node.op == "Mod" and args[0] and args[1] and is_float(args[0].dtype):
                return [spread.wrapped(found[0], args[0], args[1])]
            if numbered is None:
                return found
            (x,), (pixel,) = found, spread.bounded(run, numbered, Rounding.NONE)
            return [replace(x, radius=np.where(pixel.radius > 0, UNKNOWN, x.radius))]

        found, other, alone = None, runtimes.stand_in if not runtimes.runtime else None, _REFERENCE
        if runtimes.runtime:
            with suppress(CannotRun):
                found, other = bounded(runtimes.runtime), runtimes.reference
                alone = _RUNTIME
        found = found or bounded(runtimes.reference)
        with suppress(CannotRun):
            if other:
                others = other({n: array_of(x.value, x.dtype) for n, x in values.items()})
                if how := _difference(found, others):
                    raise Disagreement(node.op, how)
                if alone == _RUNTIME:
                    return found
        self.alone.setdefault(alone, set()).add(node.op)
        return found


def _check(model: Model) -> None:
    if model.version > defs.onnx_opset_version():
        raise WouldTrap(f"the installed onnx lacks opset {model.version}")
    meaning.check_modes(edits.every_node(model), model.version)
    # One whose types are being worked out is checked once it has them.
    if set(model.outputs) <= model.types.keys():
        try:
            checker.check_model(to_proto(model), full_check=True)
        except (checker.ValidationError, shape_inference.InferenceError) as error:
            raise WouldTrap(f"the model is invalid: {str(error)[:200]}") from None


def evaluate(model: Model, inputs: Inputs) -> Evaluation | WouldTrap:
    witnesses = _Witnesses(model.version)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            _check(model)
            evaluation = spread.evaluate(_grouped(model), inputs, witnesses.results)
    except WouldTrap as trap:
        # Without the class of this module, which only the sandbox imports.
        return WouldTrap(*trap.args) if isinstance(trap, CannotRun | BadAttribute) else trap
    except IllTyped as error:
        return WouldTrap(*error.args)
    if not witnesses.alone:
        return evaluation
    lone = {op for ops in witnesses.alone.values() for op in ops}
    parts = [f"{who} alone for {', '.join(sorted(ops))}" for who, ops in witnesses.alone.items()]
    if any(node.op not in lone for node in edits.every_node(model)):
        parts.append("both witnesses for the rest")
    return replace(evaluation, witness=", and ".join(parts))
