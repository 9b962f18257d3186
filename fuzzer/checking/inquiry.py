"""The order of a check: the user's own build first, then where it goes wrong, then all else."""

from __future__ import annotations

from dataclasses import replace

from fuzzer.checking.checker import Checker
from fuzzer.checking.locating import DISPUTED, Locator
from fuzzer.checking.progress import Answer
from fuzzer.checking.subject import AGREES, DIFFERS, FAILS, REFUSED, UNTRIED, Comparison, Subject
from oracles.checks import targets
from oracles.checks.oracle import REFERENCE
from oracles.config import Config
from oracles.sandbox.installation import SetupError
from oracles.sandbox.watch import cpu_seconds_with_children

_LEVELS, _HIGHEST = "opt-level", 4


def _answer(
    subject: Subject, checker: Checker, config: Config, condition: str = ""
) -> tuple[Comparison, Answer]:
    progress, tally = checker.progress, checker.progress.tally
    progress.begin(f"building the whole model for {config.target}")
    device = config.target == "llvm" or targets.device_for(subject.runner, config.target)
    if isinstance(device, str):
        raise SetupError(f"the target {config.target} cannot run: {device}")
    whole = subject.compare(config)
    times = round(progress.elapsed, 2), round(cpu_seconds_with_children(), 2)
    text = whole.text + condition
    answer = Answer(config.target, config.level, whole.state, whole.compared_with, text, *times)
    progress.answers.append(answer)
    if whole.state in (AGREES, DIFFERS):
        tally.comparisons[_LEVELS if config.level else REFERENCE, "compiled"] += 1
        tally.targets.update([(config.target, "compiled"), (config.target, "executed")])
    checker.tell(str(answer))
    return whole, answer


def _once_more(subject: Subject, checker: Checker, config: Config, *settings: str) -> None:
    condition = f" (with {','.join(settings)})" if settings else ""
    whole, answer = _answer(subject, checker, config, condition)
    if whole.state in (DIFFERS, FAILS):
        Locator(subject, checker, config, whole, answer).run()


def _at_other_sizes(subject: Subject, checker: Checker, config: Config) -> None:
    try:
        other = subject.resized()
    except SetupError as error:
        checker.progress.unchecked.append(f"The whole model ran at one size only: {error}")
        return
    if other:
        _once_more(other, checker, config, *(f"{dim}={n}" for dim, n in other.file.sizes.items()))


def _down_other_branches(subject: Subject, checker: Checker, config: Config) -> None:
    if flipped := subject.with_flags_flipped():
        flags = (f"{name}={x.item()}" for name, x in subject.other_flags().items())
        _once_more(flipped, checker, config, *flags)
    if subject.branches:
        checker.progress.unchecked.append(
            "The whole model ran only down the branches that its inputs took; give --inputs "
            "for any others."
        )


def _further(subject: Subject, checker: Checker) -> None:
    """Optional passes, schedules and the other oracles, on the model as a graph of ours."""
    progress, plan = checker.progress, checker.progress.plans[0]
    progress.begin("cutting the model into pieces")
    try:
        model = subject.read()
        found, notes = subject.cases(model)
        progress.unchecked += [*model.notes, *notes]
        if not found:
            raise SetupError(
                f"{subject.given.path}: nothing in it can be checked: {' '.join(notes)}"
            )
    except SetupError as error:
        if not any(answer.state in (AGREES, DIFFERS, FAILS) for answer in progress.answers):
            raise
        progress.unchecked.append(f"No optional pass was tried: {error}")
        return
    oracles = [
        n for n in plan.oracles if not (model.scheduled and plan.oracle(n).in_check.schedules)
    ]
    for name in (name for name in plan.oracles if name not in oracles):
        progress.unchecked.append(f"Not {name}: a kernel of the model is not for TVM to schedule.")
    profile = replace(plan.profile, operators=tuple(set(model.program.operators)))
    progress.plans = (replace(plan, oracles=tuple(oracles), profile=profile),)
    progress.tally.operators.update(model.program.operators)
    progress.programs = len(found)
    first = [name for name in oracles if plan.oracle(name).in_check.first or len(found) == 1]
    rounds = [names for names in (first, [name for name in oracles if name not in first]) if names]
    progress.begin("optional passes and the other oracles", len(found) * len(rounds))
    for names in rounds:
        checker.run(found, names)


def inquire(subject: Subject, checker: Checker) -> None:
    """Raises `SetupError`."""
    progress, plan = checker.progress, checker.progress.plans[0]
    configs = [Config(plan.scope.ir, target=name) for name in plan.scope.targets or ("llvm",)]
    answers = [_answer(subject, checker, config) for config in configs]
    progress.unchecked += subject.unchecked
    checker.answered.set()
    for config, (whole, answer) in zip(configs, answers, strict=True):
        # A wrong node may be masked on these inputs. That is the same for every target.
        if whole.failure or whole.state == DIFFERS or (subject.imported and config is configs[0]):
            checker.tell(f"{answer.build}:" * (len(configs) > 1 and whole.state != AGREES))
            Locator(subject, checker, config, whole, answer).run()
    if answers[0][0].state == AGREES:
        _at_other_sizes(subject, checker, configs[0])
        _down_other_branches(subject, checker, configs[0])
    if _LEVELS in plan.oracles and answers[0][0].state not in (DIFFERS, FAILS, REFUSED):
        _once_more(subject, checker, replace(configs[0], level=_HIGHEST))
    if not all(whole.state == REFUSED for whole, _ in answers) or not subject.imported:
        _further(subject, checker)
    progress.begin("")


def lack_of_verdict(answers: list[Answer]) -> str:
    """Why the user's question has no answer, if it has none."""
    asked = (x for x in answers if x.level is None)
    open_ = (x for x in asked if x.state in (REFUSED, DISPUTED) or x.message.startswith(UNTRIED))
    return next((f"no verdict: {answer}" for answer in open_), "")
