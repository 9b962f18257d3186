"""A whole run of MetaSchedule, as one pass."""

from __future__ import annotations

from generators.core.bounds import Accuracy
from generators.graph.inference import infer
from generators.graph.program import Program
from oracles.catalogue.entry import Condition, Order, Pass, declare

_MOST_CALLS, _MOST_ELEMENTS = 8, 1 << 14
_TUNED = '''\
import random
import sys
import tempfile
from unittest import mock

from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule import measure_callback as callbacks


def tuned(mod, target, strategy, equality, prepack, seed):
    """Candidates are given random times and are not run, so any of them may turn out the best."""
    times = random.Random(seed)

    @derived_object
    class Builder(ms.builder.PyBuilder):
        def build(self, inputs):
            return [ms.builder.BuilderResult("unbuilt", None) for _ in inputs]

    @derived_object
    class Future(ms.runner.PyRunnerFuture):
        def done(self):
            return True

        def result(self):
            return ms.runner.RunnerResult([1 + times.random()], None)

    @derived_object
    class Runner(ms.runner.PyRunner):
        def run(self, inputs):
            return [Future() for _ in inputs]

    @derived_object
    class Model(ms.cost_model.PyCostModel):
        def update(self, context, candidates, results):
            ms.feature_extractor.PerStoreFeature().extract_from(context, candidates)

        def predict(self, context, candidates):
            return np.array([1 + times.random() for _ in candidates])

    def task(extracted):
        parts = ms.ScheduleRule, ms.Postproc, ms.Mutator
        rules = [part.create("llvm" if kind == "llvm" else "cuda") for part in parts]
        # The mutators are keyed by address, so the order of several would differ from run to run.
        mutators = sorted(rules.pop(), key=lambda mutator: type(mutator).__name__)
        space = ms.space_generator.PostOrderApply(None, *rules, {times.choice(mutators): 1.0})
        search = strategy if strategy != "evolutionary" else ms.search_strategy.EvolutionarySearch(
            population_size=2, init_min_unmeasured=1, genetic_num_iters=1, max_fail_count=2
        )
        given = dict(target=target, space_generator=space, search_strategy=search)
        return ms.TuneContext(extracted.dispatched[0], **given, rand_state=seed, num_threads=1)

    kind = target
    limits = {"num-cores": 2} if kind == "llvm" else {"max_threads_per_block": 256}
    limits |= {"arch": "sm_70", "max_shared_memory_per_block": 48 << 10} if kind == "cuda" else {}
    target = tvm.target.Target({"kind": kind, **limits})
    with target:
        mod = relax.get_pipeline("zero")(relax.backend.DispatchSortScan()(mod))
    mod = relax.transform.AttachAttrLayoutFreeBuffers()(mod) if prepack else mod
    extracted = ms.relax_integration.extract_tasks(mod, target, module_equality=equality)
    # It would import the intrinsics of every other processor, which takes many seconds.
    with mock.patch.dict(sys.modules, {"tvm.s_tir.tensor_intrin": tvm}):
        tasks = [task(each) for each in extracted]
    with tempfile.TemporaryDirectory() as folder:
        if tasks:
            ms.tune_tasks(
                tasks=tasks,
                task_weights=[1.0] * len(tasks),
                work_dir=folder,
                max_trials_global=2 * len(tasks),
                num_trials_per_iter=1,
                builder=Builder(),
                runner=Runner(),
                cost_model=Model(),
                measure_callbacks=[callbacks.AddToDatabase(), callbacks.UpdateCostModel()],
                module_equality=equality,
            )
        with target, ms.database.JSONDatabase(work_dir=folder, module_equality=equality):
            mod = relax.transform.MetaScheduleApplyDatabase()(mod)
    return relax.transform.SplitLayoutRewritePreproc()(mod) if prepack else mod
'''


def _is_small_and_static(program: Program) -> bool:
    if program.symbols or len(program.calls) > _MOST_CALLS:
        return False
    nested = any(call.region.is_function for call in program.calls)
    return not nested and all(0 < x.size <= _MOST_ELEMENTS for x in infer(program).values())


TUNING = Pass(
    "MetaSchedule",
    definitions=_TUNED,
    source="(lambda mod: tuned(mod, {target}, {strategy}, {equality}, {prepack}, {seed}))",
    choices={
        "target": ("llvm", "cuda", "opencl"),
        "strategy": ("replay-trace", "evolutionary", "replay-func"),
        "equality": ("structural", "ignore-tensor", "anchor-block"),
        "prepack": (False, True),
        "seed": range(1, 100),
    },
    requires="s_tir.meta_schedule",
    code="src/s_tir/meta_schedule/",
    order=Order(alone=True),
    only_if=Condition("it is small, and its shapes are static", _is_small_and_static),
    schedules=True,
    accuracy=Accuracy(pads_reductions=True),
    screened=False,
    # It has an oracle of its own.
    rate=0,
)
declare(TUNING)
