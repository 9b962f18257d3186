"""Lowers a program to kernels, and writes the lines that schedule them.

A schedule is applied to every kernel that has the blocks and loops that it names.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from generators.core.source import indented, literal
from generators.core.tensors import IllTyped
from generators.graph.program import Program
from generators.kernel.schedules import primitives
from generators.kernel.schedules.nest import Nest
from oracles.backends.common import progress, versions
from oracles.backends.common.errors import SCRIPT_NAME, failure_of
from oracles.backends.common.recipe import backend, in_context
from oracles.backends.common.refusals import refuses_step
from oracles.backends.common.targets import is_gpu
from oracles.backends.tir import threads
from oracles.backends.tir.state import DoesNotApply, State
from oracles.backends.tir.tensor_expression import LEGALIZE, TensorExpression
from oracles.backends.tir.tensor_ir import TensorIR
from oracles.catalogue.schedules import moves_of
from oracles.catalogue.target_kinds import kind_of
from oracles.config import Config, Step
from oracles.outcome import INVALID, SCHEDULE_CUT, Failed, Unsupported

_FUSING = ("AnnotateTIROpPattern", "FoldConstant", "FuseOps", "FuseTIR")


def _is_te(steps: Sequence[Step]) -> bool:
    return steps[0].name.startswith(primitives.TE)


def _lowering(level: int | None, te: bool) -> list[str]:
    if te:
        return ["mod, tensors = legalize_keeping_tensors(mod)"]
    names = ("LegalizeOps", *(_FUSING if level else ()))
    return in_context(Config(level=level), [f"mod = relax.transform.{n}()(mod)" for n in names])


@lru_cache(maxsize=4)
def lowered(program: Program, level: int | None, te: bool) -> dict[str, Any]:
    """By name: each kernel, or for `te` the tensors that it is made from."""
    relax, scope = backend("relax"), dict[str, Any]()
    exec("\n".join([*relax.IMPORTS, LEGALIZE]), scope)
    scope["mod"] = relax.load(relax.source(program), scope)
    exec(compile("\n".join(_lowering(level, te)), SCRIPT_NAME, "exec"), scope)
    functions = {str(name.name_hint): f for name, f in scope["mod"].functions.items()}
    return {
        name: scope["tensors"][int(kernel.attrs["tensors"])] if te else kernel
        for name, kernel in sorted(functions.items())
        if isinstance(kernel, versions.PrimFunc) and (not te or "tensors" in kernel.attrs)
    }


def is_tvms(error: Exception) -> bool:
    """Whether TVM raised it. What our own code raises is passed on, to be mended."""
    return failure_of(error, "build", "").kind != INVALID


def raise_unless_refusal(error: Exception) -> None:
    """Of what a step has raised."""
    if (failure := failure_of(error, "build", "")).kind == INVALID:
        raise error
    if not refuses_step(failure.message, failure.place):
        raise Failed(failure)


def _start(kernel: Any, te: bool) -> State | None:
    """None for a kernel that is not made of blocks."""
    if te:
        return TensorExpression(kernel)
    try:
        return TensorIR(kernel)
    except Exception as error:
        if is_tvms(error):
            return None
        raise


def body_of(state: State, steps: Sequence[Step]) -> list[str]:
    """The last step is written and not tried, so that one that kills TVM still gets its script."""
    lines, checked = [*state.helpers, *state.lines], set[str]()
    for at, step in enumerate(steps, 1):
        checks = [line for line in state.checks(dict(step.args)) if line not in checked]
        checked.update(checks)
        lines += [*checks, *state.source(step.name, dict(step.args))]
        try:
            if at < len(steps):
                state.apply(step.name, dict(step.args))
        except Exception as error:
            if not is_tvms(error):
                raise
            return [*lines, SCHEDULE_CUT]
    return lines


def _check(config: Config) -> None:
    try:
        for step in config.schedule:
            primitives.check(step.name, dict(step.args))
    except IllTyped as error:
        raise Unsupported(str(error)) from None
    if config.passes or len({_is_te([step]) for step in config.schedule}) > 1:
        raise Unsupported("a schedule goes with no passes, and is of TensorIR or of te, not both")
    if _is_te(config.schedule) and not versions.HAS_TE_SCHEDULES:
        raise Unsupported("this TVM has no te schedules")
    kind, moves = kind_of(config.target), moves_of(config)
    if not is_gpu(config) and any(name == "bind" for name, _ in moves):
        raise Unsupported("only a GPU has threads to bind a loop to")
    if kind != "cuda" and any(primitives.DYNAMIC_SHARED in args.values() for _, args in moves):
        raise Unsupported("only CUDA is given dynamic shared memory")
    if config.is_threaded and not config.guarded:
        raise Unsupported("a parallel schedule needs the guard, which makes its threads take turns")


def schedule_lines(program: Program, config: Config) -> tuple[list[str], list[str]]:
    """A preamble, and the lines that lower `mod` and schedule its kernels."""
    if not config.schedule:
        return [], []
    _check(config)
    te = _is_te(config.schedule)
    # `te` has no error of its own for a schedule that it refuses.
    refusal = "tvm.TVMError" if te else f"tvm.{versions.SCHEDULING}.ScheduleError"
    preamble = [*(threads.PREAMBLE if config.is_threaded else ()), *(["", LEGALIZE] if te else [])]
    calls: list[str] = []
    for name, kernel in lowered(program, config.level, te).items():
        if state := _start(kernel, te):
            with suppress(DoesNotApply):
                body = [*body_of(state, config.schedule), state.result]
                function = f"schedule{len(calls) // 2 or ''}"
                head = f"def {function}({'tensors' if te else 'kernel'}):"
                preamble += ["", head, *indented(body), ""]
                own = f"mod[{literal(name)}]"
                given = f'tensors[int({own}.attrs["tensors"])]' if te else own
                private = '.without_attr("global_symbol")' if te else ""
                calls += [
                    f"with suppress({refusal}):  # To refuse the schedule is no bug.",
                    f"    {own} = {function}({given}){private}",
                ]
    if not calls:
        raise Unsupported("no kernel has the blocks and loops that the schedule names")
    calls += threads.BUILD if config.is_threaded else []
    lowering = _lowering(config.level, te)
    if is_gpu(config):
        # Some operators have a kernel of their own for a GPU, which no schedule could bind.
        lowering = ["with target:", *indented(lowering)]
    return ["from contextlib import suppress", *preamble], [*lowering, *calls]


def nests(program: Program, level: int | None, te: bool) -> dict[str, Nest]:
    """The kernels that can be scheduled, by name."""
    progress.enter("build")
    found = (
        (name, nest_after(program, Config(level=level), name, te))
        for name in lowered(program, level, te)
    )
    return {name: nest for name, nest in found if nest and nest.blocks}


def nests_after(program: Program, config: Config) -> list[Nest]:
    """The kernels that take the configuration's schedule, after it."""
    te = _is_te(config.schedule)
    names = lowered(program, config.level, te)
    return [nest for name in names if (nest := nest_after(program, config, name, te))]


def is_refused_elsewhere(program: Program, config: Config, kernel: str, te: bool) -> bool:
    """Whether a step raises in another kernel that has the blocks and loops that it names."""
    progress.enter("build")
    for name, other in lowered(program, config.level, te).items():
        if name != kernel and (state := _start(other, te)):
            try:
                for step in config.schedule:
                    state.apply(step.name, dict(step.args))
                state.nest()
            except DoesNotApply:
                continue
            except Exception as error:
                if is_tvms(error):
                    return True
                raise
    return False


def nest_after(program: Program, config: Config, kernel: str, te: bool) -> Nest | None:
    """A kernel after the configuration's schedule. None if TVM does not accept that."""
    progress.enter("build")
    if not (state := _start(lowered(program, config.level, te)[kernel], te)):
        return None
    try:
        for step in config.schedule:
            state.apply(step.name, dict(step.args))
        return state.nest()
    except DoesNotApply:
        return None
    except Exception as error:
        raise_unless_refusal(error)
        return None
