"""Grows an ONNX model at one opset. ONNX's own shape inference gives the types of results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from generators.core import dtypes
from generators.core.profile import Profile
from generators.core.tensors import Array, Domain, IllTyped, TensorType, array_of, require
from generators.model.builder import ModelBuilder, Value
from generators.model.program import ABSENT, Model, Node
from generators.onnx import forms
from generators.onnx.extremes import extreme_data, takes_extremes
from generators.onnx.proto import node_proto
from generators.onnx.schemas import CODES, DTYPES, Signature, signature, slot_names

_FORM_WEIGHTS = {forms.INITIALIZER: 5, forms.VALUE: 3, forms.LISTED_INITIALIZER: 0.5}
_FORM_WEIGHTS |= dict.fromkeys(forms.PLAIN, 0.6) | {forms.SPARSE: 0.08}
# No operand that decides a shape has more elements.
_MAX_SHAPE_OPERAND = 16


@lru_cache(maxsize=4096)
def _type_proto(dtype: str, shape: tuple[int, ...]) -> Any:
    from onnx import helper

    return helper.make_tensor_type_proto(CODES[dtype], shape)


def inferred(
    known: Signature, node: Node, operands: Sequence[Value | None], version: int
) -> list[TensorType | None]:
    """The type of each result that is not left out."""
    from onnx import TypeProto, checker, helper, numpy_helper, shape_inference

    given = [x for x in operands if x]
    types = {x.name: _type_proto(x.dtype, x.shape) for x in given}
    data = {
        x.name: numpy_helper.from_array(x.known)
        for x in given
        if x.known is not None and x.size <= _MAX_SHAPE_OPERAND
    }
    # It looks up the types of operands that are left out, too.
    types[ABSENT] = TypeProto()
    opsets = [helper.make_opsetid("", version)]
    try:
        found = shape_inference.infer_node_outputs(
            known.schema, node_proto(node, version), types, data, opset_imports=opsets
        )
    except (shape_inference.InferenceError, checker.ValidationError) as error:
        raise IllTyped(str(error)) from error
    results: list[TensorType | None] = []
    for name in node.results:
        if name == ABSENT:
            results.append(None)
            continue
        require(name in found and found[name].tensor_type.HasField("shape"), "no shape inferred")
        tensor = found[name].tensor_type
        require(all(dim.HasField("dim_value") for dim in tensor.shape.dim), "no dim inferred")
        require(tensor.elem_type in DTYPES, "a dtype that we lack")
        shape = tuple(dim.dim_value for dim in tensor.shape.dim)
        require(min(shape, default=0) >= 0, "a negative dim")
        results.append(TensorType(shape, DTYPES[tensor.elem_type]))
    return results


class Builder(ModelBuilder):
    def __init__(self, integer: Callable[[int, int], int], profile: Profile) -> None:
        super().__init__(integer, profile)
        # How many subgraphs are being drawn.
        self.depth = 0
        # The model's only operator, if its data are to be extreme.
        self.extremes_for = ""

    def is_extreme(self, dtype: str) -> bool:
        return takes_extremes(self.extremes_for, dtype)

    def fresh(
        self, shape: Sequence[int], dtype: str, domain: Domain | None = None, form: str = ""
    ) -> Value:
        if domain or form or not self.is_extreme(dtype):
            return super().fresh(shape, dtype, domain, form)
        return self.fixed(extreme_data(self, tuple(shape), dtype), dtype)

    def constant_form(self, array: Array) -> str:
        options = forms.forms_for(array, self.version)
        if self.depth:
            options.remove(forms.LISTED_INITIALIZER)
        return self.weighted(options, [_FORM_WEIGHTS[form] for form in options])

    def can(self, *operators: str) -> bool:
        """Whether these may be added for another operator's sake."""
        return self.permits(*operators) and all(signature(op, self.version) for op in operators)

    def guarded(self, x: Value, domain: Domain) -> Value:
        """A clipped integer, or a new leaf: no clip keeps NaN out."""
        clips = self.version >= 12 and x.dtype in dtypes.INDICES and self.can("Clip")
        if not clips or domain.nonzero:
            return self.fresh(x.shape, x.dtype, domain)
        ends = (self.exact(end, x.dtype) for end in (domain.low, domain.high))
        return self.call("Clip", x, *ends)

    def node(
        self,
        op: str,
        operands: Sequence[Value | None],
        attrs: Mapping[str, Any],
        wanted: Sequence[bool] = (True,),
        types: Sequence[TensorType] | None = None,
        bodies: Mapping[str, Model] | None = None,
    ) -> list[Value]:
        """Add a node with the results that are `wanted`. Their `types` are inferred by default."""
        known = signature(op, self.version)
        if known is None:
            raise IllTyped(f"opset {self.version} has no {op}")
        slots = slot_names(known.inputs, len(operands))
        results: Sequence[TensorType | None]
        if types is None:
            names = tuple(f"result{at}" if keep else ABSENT for at, keep in enumerate(wanted))
            args = tuple(x.name if x else ABSENT for x in operands)
            results = inferred(known, Node(names, op, args, slots, attrs), operands, self.version)
        else:
            results = [type_ if keep else None for type_, keep in zip(types, wanted, strict=False)]
        return self.add(op, list(zip(slots, operands, strict=True)), results, attrs, bodies)

    def call(self, op: str, *operands: Value | None, **attrs: Any) -> Value:
        return self.node(op, operands, attrs)[0]

    def knowing(self, x: Value, values: Any) -> Value:
        """The result, with the values that it is sure to have."""
        return replace(x, known=array_of(values, x.dtype).reshape(x.shape))
