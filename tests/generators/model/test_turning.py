import numpy as np
import pytest

from generators.core.bounds import Bounded
from generators.model.program import Node
from generators.model.spread import Rounding, bounded
from generators.model.turning import with_wide_operands_unknown


@pytest.mark.parametrize(
    ("op", "function"),
    [("Sin", np.sin), ("aten.cos_", np.cos), ("Tan", np.tan), ("aten.reciprocal", np.reciprocal)],
)
def test_a_bound_holds_everything_that_the_operands_range_gives(op, function):
    rng = np.random.default_rng(1)
    x = Bounded(rng.uniform(-8, 8, 2000), np.exp(rng.uniform(-8, 3, 2000)), "float64")
    values = with_wide_operands_unknown(Node(("v",), op, ("x",), ("self",)), {"x": x})
    with np.errstate(all="ignore"):
        (result,) = bounded(lambda given: [function(given["x"])], values, Rounding.FORMULA)
    for share in np.linspace(-1, 1, 41):
        assert (np.abs(function(x.value + share * x.radius) - result.value) <= result.radius).all()
    assert result.unknown.mean() < 0.35


@pytest.mark.parametrize(("exponent", "is_lost"), [(-2, True), (2, False)])
def test_a_power_has_a_pole_only_with_a_negative_exponent(exponent, is_lost):
    values = {"x": Bounded(np.array([0.1]), np.array([0.5]), "float64")}
    values["y"] = Bounded.of(np.array([exponent]))
    as_operand = Node(("v",), "Pow", ("x", "y"), ("X", "Y"))
    as_number = Node(("v",), "aten.pow", ("x",), ("self",), {"exponent": exponent})
    for node in (as_operand, as_number):
        assert with_wide_operands_unknown(node, values)["x"].unknown.all() == is_lost
