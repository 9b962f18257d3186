import math
import random
from itertools import pairwise

import numpy as np
import pytest

from generators.core import dtypes
from generators.core.choices import Chooser
from generators.kernel import grammar, inputs, ir, mutation, scalars
from generators.kernel.ir import Buffer, Expr, For, If, Kernel, Store, const, var

GRAMMAR = grammar.KernelGrammar()
PROFILE = GRAMMAR.profile(tuple(GRAMMAR.operators), dtypes.STANDARD)
AT = var("i")


def chooser(seed):
    return Chooser(random.Random(seed).randint)


def copy(dtype):
    shape, store = (const(400),), Store("Y", (AT,), Expr("load", dtype, (AT,), "A"))
    params = Buffer("A", shape, dtype), Buffer("Y", shape, dtype)
    return Kernel(params, (For("i", const(0), shape[0], (store,)),))


@pytest.fixture(scope="module")
def nodes():
    return [x for seed in range(150) for x in ir.walk(grammar.draw(PROFILE, chooser(seed)))]


@pytest.mark.parametrize(
    ("kind", "shared"),
    [(For, ("start", "extent")), (If, ("condition",)), (Store, ("buffer", "indices"))],
)
def test_neighbouring_statements_have_something_in_common(nodes, kind, shared):
    pairs = (pair for node in nodes for pair in pairwise(getattr(node, "body", ())))
    alike = ((x, y) for x, y in pairs if type(x) is type(y) is kind)
    assert any(all(getattr(x, part) == getattr(y, part) for part in shared) for x, y in alike)


def test_a_branch_may_change_what_its_condition_reads(nodes):
    def written(branch):
        return {x.buffer for x in ir.walk(branch) if isinstance(x, Store)}

    assert sum(bool(written(x) & ir.used_names(x.condition)) for x in nodes if type(x) is If) > 5


def test_a_divisor_is_tested_for_zero(nodes):
    choices = (x.args for x in nodes if type(x) is Expr and x.op == "if_then_else")
    assert any(
        x.op in ir.DIVISIONS and test.op == "ne" and x.args[1] == test.args[0]
        for test, x, _ in choices
    )


def test_constants_reach_the_ends_of_their_dtypes(nodes):
    numbers = {x.value for x in nodes if type(x) is Expr and x.op == "const"}
    assert numbers >= set(scalars.limits("int32"))
    assert math.inf in inputs.literals("float32")


@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_inputs_reach_the_ends_of_their_dtypes(dtype):
    rngs = map(np.random.default_rng, range(5))
    arrays = [x for rng in rngs for x in inputs.drawn(copy(dtype), rng, "boundaries").values()]
    values = set(np.concatenate(arrays).tolist())
    real = scalars.is_real(dtype)
    assert values >= set([float(dtypes.finfo(dtype).max)] if real else scalars.limits(dtype))
    assert all(x.dtype.name == dtype for x in arrays)


def test_a_mutation_makes_a_kernel_read_what_it_writes():
    mutants = (mutation.mutated(copy("int32"), PROFILE, chooser(seed)) for seed in range(40))
    stores = (x for kernel in mutants for x in ir.walk(kernel) if isinstance(x, Store))
    assert any(x.value.value == "Y" and x.value.args != x.indices for x in stores)
