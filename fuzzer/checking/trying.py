"""Puts one case before the oracles: a campaign samples the passes, and this tries them all."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.messages import Plan
from fuzzer.checking.cases import Case, elements
from generators.core.choices import Chooser
from generators.graph.symbols import sizes_in, specialise
from oracles import catalogue
from oracles.checks import targets
from oracles.checks.oracle import Oracle, Pair, Scope
from oracles.config import Step
from oracles.judging.graph.bench import GraphBench
from oracles.outcome import REFUSAL, Failure

# Each that changes the program costs a build.
_CHOICES_A_PIECE, _CHOICES_A_MODEL = 4, 16


class _Decided(Chooser):
    """Answers every question of chance in one way."""

    def __init__(self, rng: random.Random, answer: bool) -> None:
        super().__init__(rng.randint)
        self._answer = answer

    def chance(self, probability: float) -> bool:
        return probability > 0 and self._answer


def _scopes(oracle: Oracle, scope: Scope, bench: GraphBench, case: Case) -> list[Scope]:
    """An oracle draws one of its targets unless they are named. The whole model gets them all."""
    if scope.targets or case.is_piece:
        return [scope]
    devices = {name: targets.device_for(bench.runner, name) for name in oracle.targets(scope)}
    running = [name for name, d in devices.items() if not isinstance(d, str) and d.executes]
    return [replace(scope, targets=(name,)) for name in running] or [scope]


def _is_about_the_model(plan: Plan, pair: Pair) -> bool:
    """A pass that does what its caller says is given our caller, which no user has."""
    names = [step.name for step in pair[1].passes]
    entries = (catalogue.PASSES[plan.scope.ir].get(name) for name in names)
    is_directed = any(entry and entry.definitions and not entry.schedules for entry in entries)
    return not is_directed or plan.is_asked_for(names)


def _fitted(pair: Pair, bench: GraphBench, case: Case) -> Iterator[Pair]:
    """The pair's last pass with each choice of its arguments that gives it work in this program."""
    baseline, subject = pair
    if len(subject.passes) != len(baseline.passes) + 1 or not subject.passes[-1].args:
        yield pair
        return
    *before, last = subject.passes
    choices = catalogue.entry_for(subject.ir, last.name).choices
    steps = (
        Step(last.name, tuple(zip(choices, x, strict=True))) for x in product(*choices.values())
    )
    others = (replace(subject, passes=(*before, step)) for step in dict.fromkeys((last, *steps)))
    legal = (other for other in others if catalogue.is_legal(bench.program, other))
    working = (x for x in legal if isinstance(did := bench.changes(x), Failure) or did[-1])
    most = _CHOICES_A_PIECE if case.is_piece else _CHOICES_A_MODEL
    yield from [(baseline, other) for other in islice(working, most)] or [pair]


def _pairs(name: str, plan: Plan, bench: GraphBench, case: Case) -> Iterator[Pair]:
    # No gives the usual configuration, and yes the rare ones and every pass.
    oracle, answers = plan.oracle(name), [False, True]
    if oracle.in_check.exhaustive:
        answers = [True]
    elif case.is_piece or (not oracle.in_check.first and elements(case.program) > 1 << 14):
        answers = [False]
    seen, rng = set(), random.Random(f"{plan.seed} {name}")
    for each in _scopes(oracle, plan.scope, bench, case):
        for answer in answers:
            drawn = oracle.propose(each, bench, _Decided(rng, answer))
            drawn = (pair for pair in drawn if _is_about_the_model(plan, pair))
            for pair in (other for one in drawn for other in _fitted(one, bench, case)):
                # A switch rebuilds every kernel, and the whole model has tried it.
                if pair not in seen and not (case.is_piece and pair[1].options):
                    seen.add(pair)
                    yield pair


def examine(examiner: Examiner, case: Case, oracles: Sequence[str]) -> None:
    runner, plan, program = examiner.runner, examiner.plan, case.program
    if case.is_lone:
        oracles = [name for name in oracles if plan.oracle(name).in_check.on_lone_calls]
    if not oracles or not (runs := case.runs(runner.plain_build)):
        return
    input_sets, evaluations = zip(*runs, strict=True)
    bench = GraphBench(runner, program, input_sets, evaluations)
    with runner.waiting(runner.patience + len(program.calls) / 2 + elements(program) / 1e5):
        for oracle in oracles:
            if not case.is_piece or plan.oracle(oracle).in_check.on_pieces:
                pairs = _pairs(oracle, plan, bench, case)
                examiner.examine(oracle, bench, pairs, random.Random(plan.seed))
                examiner.follow_up.flush()
            plain = plan.scope.plain
            failure = bench.verdict(plain).failure if bench.has_run(plain) else None
            if failure and failure.kind != "edge-value":
                break
    runner.tidy()
    if failure and failure.kind == REFUSAL and len(program.calls) > 1:
        static = specialise(program, sizes_in(program, runs[0][0]))
        whole = Case(static, [runs[0][0]])
        for other in [whole] if program.symbols else whole.halves(runner.plain_build):
            examine(examiner, other, oracles)
