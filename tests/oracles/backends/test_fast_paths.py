"""No fast path may give another answer than TVM's own parser and build."""

import random
from dataclasses import replace

import numpy as np
import pytest
import tvm

from generators.core.bounds import Bounded
from generators.core.tensors import TensorType
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.graph.evaluate import evaluate
from generators.graph.inputs import input_sets
from generators.graph.operator import OPERATORS
from generators.graph.program import Call, Constant, Param, Program
from generators.graph.symbols import sizes_in, specialise
from oracles.backends.api import FAST_PATHS, STOCK
from oracles.backends.common import versions
from oracles.backends.common.reading import Unreadable
from oracles.backends.common.source import ModuleSource
from oracles.backends.common.stock import Stock
from oracles.backends.fast import kernel_cache, relax_loader
from oracles.backends.fast.codegen import quick_codegen
from oracles.backends.fast.relax import FastRelax
from oracles.backends.relax import backend
from oracles.backends.relax.reader import Memo, Reader
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.judging.graph.screening import is_cleared, lies_within
from oracles.outcome import Unsupported
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import IN_RELAX, PLUGINS, call, profile_of, trial

PLAIN = Config(level=0)
ALL = frozenset(FAST_PATHS)
OPTIMISED = ALL - {"no-llvm-opt"}
X = np.arange(6, dtype="float32").reshape(2, 3)
exec("\n".join(backend.IMPORTS), NAMES := {})


def drawn(seed, **profile):
    return draw_program(Builder(random.Random(seed).randint, profile_of(max_size=256, **profile)))


def loaded(program):
    source = backend.source(program)
    return relax_loader.load(source.text, NAMES | source.arrays)


def parsed(params, *body):
    lines = ["@I.ir_module", "class Module:", "    @R.function", f"    def main({params}):"]
    return backend.load(ModuleSource("\n".join(lines + [8 * " " + x for x in body])), NAMES)


def with_pass(name):
    return replace(PLAIN, passes=(Step(name),))


def test_the_loader_gives_the_module_that_the_parser_gives():
    texts = ""
    for seed in range(40):
        operators = ("if", "match_cast", "tuple", "reshape", "split", "add", "one_hot", "sum")
        source = backend.source(drawn(seed, operators=operators, max_calls=6))
        ours = relax_loader.load(source.text, NAMES | source.arrays)
        assert versions.structural_equal(ours, backend.load(source, NAMES)), source.text
        texts += source.text
    for construct in ("else:", "private=True", "        def f", "n = T.int64()", "num_input"):
        assert construct in texts


def read(module, params):
    reader = Reader(module)
    return reader.graph.program(reader["main"](*map(reader.graph.adopt, params)))


def reads_back(program):
    try:
        module = loaded(program)
        runs = input_sets(program, 1, ("whole", "ordinary"))
        graphs = [read(module, specialise(program, sizes_in(program, x)).params) for x, _ in runs]
    except (Unsupported, Unreadable):
        return False
    for graph, (inputs, expected) in zip(graphs, runs, strict=True):
        outputs = evaluate(graph, inputs).outputs
        for ours, theirs in zip(outputs, expected.outputs, strict=True):
            known = ~theirs.unknown
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours.value[known], theirs.value[known], 1e-6, 1e-9)
    return True


# Screens do not read what the VM does itself, so those programs are compiled.
@pytest.mark.parametrize("name", sorted({*IN_RELAX} - {"flat_view", "through_shape"}))
def test_every_operator_is_read_back_with_its_meaning(name):
    profile = {"operators": (name,), "min_calls": 1, "max_calls": 2, "motifs": ()}
    features = frozenset({"constants", "weights", "symbolic", "functions"})
    assert any(reads_back(drawn(seed, **profile, features=features)) for seed in range(4))


def test_what_cannot_be_read_is_named():
    module = parsed('x: R.Tensor((4,), "float32")', "return R.unique(x)")
    with pytest.raises(Unreadable, match="unique"):
        read(module, [Param("x0", (4,), "float32")])


def test_a_screen_clears_a_sound_pass_and_not_an_unsound_one():
    calls = call("v0", "add", "x0", "x1"), call("v1", "subtract", "v0", "x1")
    case = trial({"x0": X, "x1": X + 1}, *calls)
    with Runner(Installation(plugin=str(PLUGINS / "operand_swaps.py"))) as runner:
        bench = GraphBench(runner, case.program, case.inputs)
        assert bench.changes(with_pass("SwapAdd")) == [True]
        assert is_cleared(bench, PLAIN, with_pass("SwapAdd"))
        assert not is_cleared(bench, PLAIN, with_pass("SwapSubtract"))
        assert not bench.has_run(PLAIN)
        assert bench.verdict(with_pass("SwapSubtract")).failure.kind == "wrong-result"


@pytest.mark.parametrize(
    ("name", "cleared"),
    [
        ("LiftTransformParams", True),
        ("BundleModelParams", True),
        ("BindParams", True),
        ("FoldConstant", True),
        ("LegalizeOps", False),
    ],
)
def test_a_screen_follows_a_new_convention_and_leaves_kernels_alone(runner, name, cleared):
    calls = [call("v0", "negative", "c0"), call("v1", "add", "w0", "v0")]
    calls.append(call("v2", "multiply", "x0", "v1"))
    case = trial({"x0": X, "w0": X + 1}, *calls, constants=[Constant("c0", X + 2)])
    bench = GraphBench(runner, case.program, case.inputs)
    assert bench.changes(with_pass(name)) == [True]
    assert is_cleared(bench, PLAIN, with_pass(name)) is cleared


@pytest.mark.parametrize(
    ("inner", "outer", "within"),
    [
        ((1.0, 0.1), (1.05, 0.2), True),
        ((1.0, 0.2), (1.05, 0.2), False),
        ((1.0, np.inf), (1.0, 0.2), False),
        ((5.0, 0.0), (1.0, np.inf), True),
        ((np.nan, 0.0), (np.nan, 0.0), True),
        ((np.nan, 0.0), (1.0, 0.2), False),
    ],
)
def test_a_screen_wants_every_possible_result_to_be_allowed(inner, outer, within):
    first, second = (Bounded(np.array(v), np.array(r), "float32") for v, r in (inner, outer))
    assert lies_within(first, second) is within


@pytest.mark.parametrize("seed", range(6))
def test_the_cached_and_the_stock_build_agree(runner, seed):
    # Few operators and shapes, so that kernels of one name come back with other bodies.
    operators = ("add", "subtract", "sum", "permute_dims", "take")
    features = frozenset({"constants", "symbolic"} if seed % 3 == 0 else {"constants"})
    program = drawn(seed, operators=operators, min_calls=3, max_calls=3, features=features)
    inputs = [inputs for inputs, _ in input_sets(program, seed, ("whole", "ties"))]
    config = Config(level=4 * (seed % 2))
    stock, *fast = (
        runner.builder(program, inputs[0], paths).execute(config, inputs, None)
        for paths in (STOCK, OPTIMISED, OPTIMISED, ALL)
    )
    assert stock.outputs and not stock.failure
    for outcome in fast:
        np.testing.assert_equal(outcome.outputs, stock.outputs)


@pytest.mark.parametrize("level", [0, 4])
def test_relays_fast_and_stock_builds_agree(relay_runner, level):
    calls = call("v0", "multiply", "x0", "x0"), call("v1", "sum", "v0", axis=(1,))
    case = trial({"x0": X}, *calls)
    arguments = (Config("relay", level=level), case.inputs, None)
    for paths in (STOCK, ALL):
        outcome = relay_runner.builder(case.program, {}, paths).execute(*arguments)
        assert outcome.outputs[0][0].tolist() == [5, 50]


def test_quick_codegen_leaves_out_llvms_optimiser_and_only_meanwhile():
    x = tvm.te.placeholder((64,))
    kernel = tvm.te.create_prim_func([x, tvm.te.compute((64,), lambda i: x[i] + 1)])

    def is_vectorised():
        return "x float>" in versions.build_kernels(kernel, "llvm").inspect_source()

    with quick_codegen():
        assert not is_vectorised()
    assert is_vectorised()


@pytest.mark.parametrize(("second", "fused"), [("abs", True), ("sort", False)])
def test_level_4_keeps_the_optimiser_where_nothing_is_fused(runner, second, fused):
    case = trial({"x0": X}, call("v0", "negative", "x0"), call("v1", second, "v0"))
    bench = GraphBench(runner, case.program, case.inputs, optimised=False)
    assert bench.verdict(PLAIN).executed and bench.verdict(Config(level=4), PLAIN).executed
    assert ("no-llvm-opt" in runner.last_used) is fused


def test_input_sets_are_drawn_only_when_there_is_something_to_judge(runner):
    calls = call("v0", "add", "x0", "x0"), call("v1", "matmul", "x1", "v0")
    program = trial({"x0": X.T, "x1": X}, *calls).program
    for name, drawn in (("ToNonDataflow", 0), ("ExpandMatmulOfSum", 2)):
        first, *rest = input_sets(program, 1)
        bench = GraphBench(runner, program, [first[0]], further=(further := iter(rest)))
        assert is_cleared(bench, PLAIN, with_pass(name))
        assert len(list(further)) == len(rest) - drawn


def test_what_is_remembered_of_one_size_is_not_used_at_another():
    module = parsed(
        'x: R.Tensor(("n",), "float32")',
        "y = R.negative(x)",
        'z = R.match_cast(y, R.Tensor((3,), "float32"))',
        "return z",
    )
    memo = Memo()

    def read_at(size):
        reader = Reader(module, memo)
        return reader["main"](reader.graph.param(TensorType((size,), "float32")))

    assert read_at(3)
    with pytest.raises(Unreadable, match="stated as 3 and is 4"):
        read_at(4)


def test_a_screen_reads_the_axes_that_tvms_own_passes_add(runner):
    ones = {f"x{at}": np.ones(3, "float32") for at in range(1, 5)}
    norm = Call(
        ("v0", "v1", "v2"),
        "nn.batch_norm",
        ("x0", *ones),
        {**OPERATORS["nn.batch_norm"].attrs, "axis": 1, "training": False},
    )
    case = trial({"x0": np.ones((2, 3, 2, 2), "float32"), **ones}, norm)
    bench = GraphBench(runner, case.program, case.inputs)
    assert is_cleared(bench, PLAIN, with_pass("DecomposeOpsForInference"))


def test_arguments_that_do_not_fit_a_kernel_fail_in_tvms_own_words():
    """The plugin's pass calls a kernel for a vector on a matrix."""
    case = trial({"x0": np.ones(4, "float32")}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "misfit_kernel.py"))) as runner:
        fast, stock = (
            GraphBench(runner, case.program, case.inputs, stock=stock).verdict(with_pass("Misfit"))
            for stock in (False, True)
        )
    assert (stock.failure.kind, stock.failure.stage) == ("internal-error", "run")
    assert fast.failure.message == stock.failure.message


def test_without_the_private_functions_no_kernel_is_cached(monkeypatch):
    monkeypatch.setattr(kernel_cache, "IS_AVAILABLE", False)
    monkeypatch.delattr(kernel_cache, "link")
    # Nothing is run here: TVM's thread pool would make this process unsafe to fork.
    program = Program((Param("x0", (2,), "int32"),), (), (call("v0", "abs", "x0"),), ("v0",))
    assert FastRelax(program, "relax", {}, ALL).execute(PLAIN, [], None).failure is None


def test_a_fast_build_leaves_tvm_as_it_found_it():
    def hooks():
        lowering = tvm.ir.Op.get("relax.abs").get_attr("FLegalize")
        functions = (lowering, tvm.get_global_func("target.build.llvm"))
        owners = (tvm.relax, tvm.relax.BlockBuilder, tvm.transform.PassContext, tvm.target.Target)
        return list(map(versions.address, functions)), [dict(vars(owner)) for owner in owners]

    program = trial({"x0": X}, call("v0", "abs", "x0")).program
    Stock(program, "relax", {}).run(Config(level=4), [])
    before = hooks()
    assert FastRelax(program, "relax", {}, ALL).execute(Config(level=4), [], None).failure is None
    assert hooks() == before


@pytest.mark.parametrize("build", ["runner", "relay_runner"])
def test_each_fast_path_is_used_unless_it_is_switched_off(request, build):
    runner, ir = request.getfixturevalue(build), "relay" if build == "relay_runner" else "relax"
    case = trial({"x0": X}, call("v0", "multiply", "x0", "x0"), call("v1", "negative", "v0"))

    def used(paths):
        outcome = runner.builder(case.program, {}, paths).execute(
            Config(ir, level=4), case.inputs, None
        )
        np.testing.assert_equal(outcome.outputs, [[-X * X]])
        return runner.last_used

    own = {"relax": {"loader", "shared-lowering", "kernel-cache"}, "relay": {"cached-typing"}}[ir]
    assert (paths := used(ALL)) == {"quick-codegen", "no-llvm-opt", "no-asserts", *own}
    assert not any(path in used(ALL - {path}) for path in paths)
    assert not used(STOCK)


def test_a_program_with_no_kernel_is_saved_and_loaded_as_the_stock_build_does(runner):
    """TVM cannot load this constant."""
    case = trial({}, outputs=("c0",), constants=[Constant("c0", np.ones((1, 0), "float32"))])
    stock, fast = (
        runner.builder(case.program, {}, paths).execute(PLAIN, [{}], None) for paths in (STOCK, ALL)
    )
    assert stock.failure and fast.failure.message == stock.failure.message
