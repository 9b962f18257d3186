"""A kernel with and without a schedule."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.graph.inference import infer
from generators.graph.program import IRS
from generators.kernel.schedules.drawing import Drawer, replay
from generators.kernel.schedules.nest import Nest
from generators.kernel.schedules.primitives import Move
from generators.kernel.schedules.steps import MAX_COPIES, MAX_LAUNCHES
from oracles.backends.traits import traits
from oracles.catalogue.schedules import moves_of, with_moves
from oracles.catalogue.switches import MERGED_SHARED
from oracles.catalogue.target_kinds import GPU_KINDS, KINDS, Device, kind_of
from oracles.checks import cpus, targets
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.outcome import Failed
from oracles.sandbox.runner import past_heap_damage

# The baseline is built once for them all. A program with little to schedule gets fewer.
_MOST_SCHEDULES = 8
# A build for a GPU costs several times as much, but no other oracle binds threads as it likes.
_GPU_SHARE, _GPU_SCHEDULES = 0.6, 3
# Programs that are scheduled for a processor with wider vectors than the generic one.
_VECTOR_SHARE = 0.3
# A schedule may compute a value many times over. Beyond this many rounds it would pass for a hang.
_MAX_WORK = 1 << 21
# Most primitives have something to do only beside a reduction or a stencil.
_NESTS = ("matmul", "sum", "max", "mean", "nn.conv1d", "nn.conv2d", "nn.max_pool2d", "nn.softmax")


class _Session:
    """One kernel's schedule, as it grows by the steps that TVM accepts."""

    def __init__(
        self, bench: GraphBench, config: Config, kernel: str, nest: Nest, te: bool
    ) -> None:
        self.bench, self.config, self.kernel, self.nest, self.te = bench, config, kernel, nest, te
        self._most_work = max(_MAX_WORK, 4 * nest.work)

    def _is_affordable(self, nest: Nest) -> bool:
        most = _MAX_WORK // 4 if nest.launches else self._most_work
        return nest.work <= most and nest.copies <= MAX_COPIES and nest.launches <= MAX_LAUNCHES

    def offer(self, move: Move) -> None:
        """Raises `Failed`, with the step kept, if TVM dies of it."""
        name, args = move
        before, counts = self.config, self.bench.steps
        self.config = replace(before, schedule=(*before.schedule, Step(name, tuple(args.items()))))
        counts[name, "drawn"] += 1
        nest = self.bench.runner.tvm.nest_after(
            self.bench.program, self.config, self.kernel, self.te
        )
        counts[name, "accepted"] += nest is not None
        if nest and self._is_affordable(nest):
            self.nest = nest
        else:
            self.config = before

    def is_refused_elsewhere(self) -> bool:
        """Not every refusal is a `ScheduleError`, and the others would pass for internal errors."""
        arguments = self.bench.program, self.config, self.kernel, self.te
        return self.bench.runner.tvm.is_refused_elsewhere(*arguments)


def _scheduled(
    bench: GraphBench, config: Config, nests: dict[str, Nest], te: bool, choose: Chooser
) -> Config:
    weights = [nest.interest for nest in nests.values()]
    kernel = choose.weighted(list(nests), weights)
    gpu = kind if (kind := kind_of(config.target)) in GPU_KINDS else ""
    session = _Session(bench, config, kernel, nests[kernel], te)
    try:
        for move in Drawer(choose, lambda: session.nest, te, gpu).moves():
            session.offer(move)
        if session.config != config and len(nests) > 1 and session.is_refused_elsewhere():
            return config
    except Failed as failed:
        if not failed.failure.is_finding:
            raise
        return session.config
    if session.config == config or (gpu and not session.nest.is_bound):
        return config
    last = () if te else replay(session.nest, choose)
    return with_moves(config, [*moves_of(session.config), *last])


def _gpu_target(scope: Scope, bench: GraphBench, choose: Chooser) -> str | None:
    held = {type_.dtype for type_ in infer(bench.program).values()}
    for target in choose.sample(chosen := targets.chosen(scope), len(chosen)):
        if (kind := kind_of(target)) in GPU_KINDS and held <= set(KINDS[kind].dtypes):
            device = targets.device_for(bench.runner, target)
            if isinstance(device, Device) and device.executes:
                return target
    return None


def _perhaps_merged(scope: Scope, subject: Config, choose: Chooser) -> Config:
    """With the option under which static shared buffers are packed into one."""
    fetches = any(dict(step.args).get("memory") == "shared" for step in subject.schedule)
    if fetches and (name := MERGED_SHARED.name_among(scope.build.options)) and choose.chance(0.3):
        return replace(subject, options=(Step(name, (("value", True),)),))
    return subject


def _on_gpu(
    scope: Scope, bench: GraphBench, on_cpu: Config, nests: dict[str, Nest], choose: Chooser
) -> Iterator[Pair]:
    """A kernel bound by a drawn schedule, against the same kernel bound by TVM's plainest rule."""
    if len(nests) != 1 or not (target := _gpu_target(scope, bench, choose)):
        return
    baseline = Config(scope.ir, level=on_cpu.level, target=target, gpu_rules="fallback")
    # What fails there with no schedule of ours is left to the targets oracle.
    for _ in range(0 if bench.verdict(baseline).failure else _GPU_SCHEDULES):
        subject = _scheduled(bench, baseline, nests, False, choose)
        unbound = itertools.takewhile(lambda step: step.name != "bind", subject.schedule)
        first = replace(on_cpu, schedule=tuple(unbound))
        # What is wrong before any binding is found on the CPU, and so stored once.
        if first != on_cpu:
            yield on_cpu, first
        if subject != baseline and not bench.verdict(first).failure:
            yield baseline, _perhaps_merged(scope, subject, choose)


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    # `te` lowers symbolic dims as int32, and Relax's are int64.
    te = scope.build.has_te_schedules and not bench.program.symbols and choose.chance(0.4)
    # Level 4 fuses the operators first. `te` schedules one operator at a time.
    baseline = Config(scope.ir, level=4 if not te and choose.chance(0.4) else 0, guarded=True)
    if (processors := cpus.for_schedules(scope)) and choose.chance(_VECTOR_SHARE):
        baseline = replace(baseline, target=cpus.draw(processors, choose))
    failure = bench.verdict(baseline).failure
    if failure and failure.kind != "edge-value":
        # It fails with no schedule, and is followed up as such.
        yield baseline, baseline
        return
    nests = past_heap_damage(partial(bench.runner.tvm.nests, bench.program, baseline.level, te))
    interest = sum(nest.interest for nest in nests.values())
    for _ in range(min(_MOST_SCHEDULES, (interest + 1) // 2)):
        if (subject := _scheduled(bench, baseline, nests, te, choose)) != baseline:
            yield baseline, subject
    if not te and (scope.targets or choose.chance(_GPU_SHARE)):
        yield from _on_gpu(scope, bench, baseline, nests, choose)


def _bias(_scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    """Few calls, with reductions among them, and often loops long enough for threads to meet."""
    nests = [name for name in _NESTS if name in profile.permitted]
    operators = [*choose.sample(profile.operators, min(4, len(profile.operators)))]
    operators += choose.sample(nests, min(3, len(nests)))
    long = choose.chance(0.5)
    return replace(
        profile,
        operators=tuple(operators),
        features=profile.features - {"functions", "dead-code", "motifs"}
        | ({"long"} if long else set()),
        min_calls=1,
        max_calls=min(profile.max_calls, 4),
        long_rate=0.5 if long else profile.long_rate,
        max_size=1 << 15 if long else profile.max_size,
    )


def _obstacle(scope: Scope) -> str | None:
    able = " or ".join(ir for ir in IRS if traits(ir).exposes_kernels)
    advice = f"kernels are taken from {able.capitalize()}: run it with --ir {able}"
    return None if traits(scope.ir).exposes_kernels else advice


ORACLE = Oracle(
    "a kernel with and without a schedule",
    _propose,
    share=2,
    obstacle=_obstacle,
    bias=_bias,
    in_check=InCheck(schedules=True),
)
