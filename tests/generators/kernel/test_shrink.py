import pytest

from generators.kernel import shrink, terms, validity
from generators.kernel.ir import Axis, Block, Buffer, For, Kernel, Store, call, const, var


def filling(*shape):
    axes = tuple(
        Axis(f"v{at}", "spatial", const(0), x, var(f"i{at}")) for at, x in enumerate(shape)
    )
    nest = Block("fill", axes, (Store("Y", tuple(var(x.name) for x in axes), const(7)),))
    for axis in reversed(axes):
        nest = For(axis.value.value, const(0), axis.extent, (nest,))
    return Kernel((Buffer("Y", shape, "int32"),), (nest,))


def schedulable(kernel):
    for candidate in map(shrink.tidied, shrink.plainer_kernels(kernel, {})):
        if validity.is_regular(candidate) and shrink.size(candidate) < shrink.size(kernel):
            validity.check(candidate)
            yield candidate


def test_a_loop_of_one_step_goes_with_its_axis_and_its_dim():
    [smaller] = schedulable(filling(const(3), const(1)))
    assert smaller == filling(const(3))


def test_a_length_is_folded_wherever_it_stands():
    assert filling(const(3)) in schedulable(filling(call("add", const(1), const(2))))


@pytest.mark.parametrize(
    "x",
    [
        call("floordiv", call("add", const(200, "uint8"), const(100, "uint8")), const(2, "uint8")),
        call("floordiv", const(1), const(0)),
        call("add", const(0.1, "float32"), const(0.2, "float32")),
    ],
)
def test_what_wraps_traps_or_rounds_is_not_folded(x):
    kernel = Kernel((Buffer("Y", (const(1),), x.dtype),), (Store("Y", (const(0),), x),))
    assert terms.folded(kernel) == kernel
