"""Which symbolic programs Relay can state. Its `Any` is a size with no name and no arithmetic."""

from __future__ import annotations

from generators.graph.program import Call, Program
from generators.graph.symbols import symbolic_bounds

# An operator needs a shape function to run on `Any`, and must not need the size to compile.
TAKE_ANY = frozenset(
    """
    if tuple add subtract multiply divide floor_divide mod floor_mod power maximum minimum
    less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor
    logical_not bitwise_and bitwise_or bitwise_xor bitwise_not left_shift right_shift where
    negative exp log sqrt rsqrt sigmoid tanh tan floor ceil round clip astype
    nn.relu nn.relu6 nn.leakyrelu nn.softmax nn.bias_add nn.batch_flatten nn.dense matmul
    sum prod mean max min argmin argmax cumsum cumprod sort argsort
    permute_dims reshape flatten expand_dims squeeze concat stack tile repeat take
    zeros_like ones_like full_like shape_to_tensor
    """.split()  # noqa: SIM905
)


def _is_stated(call: Call) -> bool:
    """Whether its attributes need no symbol. One dim of a reshape can be left to infer."""
    shape = call.attrs.get("shape") or ()
    symbolic = sum(isinstance(dim, str) for dim in shape)
    inferred = call.op == "reshape" and symbolic == 1 and not {0, -1} & set(shape)
    return (not symbolic or inferred) and not symbolic_bounds(call)


def call_without_any(program: Program) -> Call | None:
    """The first call that Relay cannot make once the symbols are `Any`."""
    dynamic = {p.name for p in program.params if any(isinstance(dim, str) for dim in p.shape)}
    for call in program.calls:
        if not _is_stated(call):
            return call
        if not dynamic.isdisjoint(call.args):
            squeezes_all = call.op == "squeeze" and call.attrs["axis"] is None
            states_units = call.op == "nn.dense" and call.args[1] in dynamic
            if call.op not in TAKE_ANY or squeezes_all or states_units:
                return call
            dynamic.update(call.results)
    return None
