"""Tensor intrinsics that do just what they describe, so that `tensorize` may change nothing."""

from __future__ import annotations

from generators.core.source import indented
from oracles.backends.common import versions

# By form: the buffers that it reads, the shape that it writes, its kind of axis and its statement.
_FORMS = {
    "copy": ("a", "{n}", "spatial", "c[v] = a[v]"),
    "dot": ("ab", "1", "reduce", "c[0] = c[0] + a[v] * b[v]"),
}


def registration(form: str, length: int, dtype: str) -> list[str]:
    """Lines that register one under the name of its form."""
    read, written, axis, statement = _FORMS[form]
    shapes = {**dict.fromkeys(read, length), "c": written.format(n=length)}
    block = versions.GET_BLOCK.removeprefix("get_")
    regions = {name: f"{name}[0:{size}]" for name, size in shapes.items()}
    reads = [regions[name] for name in ("c" * (axis == "reduce") + read)]
    head = [
        f"@T.prim_func{'(s_tir=True)' * (versions.SCHEDULING == 's_tir')}",
        f"def {form}({', '.join(f'{name}_: T.handle' for name in shapes)}):",
        *(
            f'    {name} = T.match_buffer({name}_, ({size},), "{dtype}", offset_factor=1)'
            for name, size in shapes.items()
        ),
        f'    with T.{block}("root"):',
        f"        T.reads({', '.join(reads)})",
        f"        T.writes({regions['c']})",
    ]
    described = [
        f"for i in range({length}):",
        f'    with T.{block}("intrinsic"):',
        f"        v = T.axis.{axis}({length}, i)",
        f"        {statement}",
    ]
    # A schedule cannot address a block that an intrinsic has brought in.
    bodies = {"described": described, "done": [f"for v in range({length}):", f"    {statement}"]}
    lines = ["import textwrap"]
    for name, body in bodies.items():
        text = indented([*head, *indented(indented(body))])
        lines += [f"{name} = tvm.script.from_source(textwrap.dedent('''", *text, "'''))"]
    register = f"tvm.{versions.SCHEDULING}.TensorIntrin.register"
    return [*lines, f'{register}("{form}", described, done, override=True)']
