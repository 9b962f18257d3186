"""From an analyser's wrong answer to a miscompiled kernel, and back: passes ask about indices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from generators.core.bounds import WouldTrap
from generators.core.tensors import IllTyped
from generators.kernel import inputs, tables
from generators.kernel.grammar import evaluate
from generators.kernel.ir import Kernel
from oracles.catalogue.analysers import ANALYSERS
from oracles.checks.oracle import REFERENCE
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.languages.kernel.bench import KernelBench
from oracles.languages.language import Failing
from oracles.outcome import Failure
from oracles.sandbox.runner import Runner

_MOST_ELEMENTS = 1 << 12
_MOST_QUESTIONS, _MOST_INDICES = 8, 32


def _questions(
    kernel: Kernel, culprit: str, raises: bool
) -> Iterator[tuple[str, Iterable[Kernel]]]:
    """The analysers that it asks, the deepest first, each with the expressions as tables."""
    for name, analyser in ANALYSERS.items():
        # A wrong bound makes a wrong program. It does not explain an error.
        if culprit.rpartition(".")[2] in analyser.underlies and not raises:
            yield name, tables.of_terms(kernel)
    asked = [name for name, one in ANALYSERS.items() if culprit in one.asked_by]
    for name in sorted(asked, key=lambda name: -len(ANALYSERS[name].asked_by)):
        yield name, [kernel] if culprit in ANALYSERS else tables.of_indices(kernel)


def _spoiled(runner: Runner, own: Iterable[Kernel], config: Config, culprit: str) -> Failing | None:
    """The first of these tables on which the screen blames that culprit."""
    for table in own:
        with suppress(WouldTrap, IllTyped):
            given = inputs.drawn(table, np.random.default_rng(0), inputs.STYLES[0])
            verdict = KernelBench(runner, table, [given]).screened(config)
            if verdict and verdict.failure and verdict.failure.culprit == culprit:
                return Trial(REFERENCE, table, (given,), WITNESS, config), verdict.failure
    return None


def wrong_index(runner: Runner, trial: Trial) -> Failing | None:
    """If a pass spoils the kernel, a table of an index that it spoils too.

    What a stray access meets is chance, but a table shows the index itself.
    """
    config = replace(trial.subject, schedule=())
    seen = KernelBench(runner, trial.program, trial.inputs).screened(trial.subject)
    if not (seen and seen.failure):
        return None
    own = islice(dict.fromkeys(tables.of_indices(trial.program)), _MOST_INDICES)
    return _spoiled(runner, own, config, seen.failure.culprit)


def wrong_beneath(runner: Runner, trial: Trial, failure: Failure, culprit: str) -> str:
    """The deepest analyser that the culprit asks, and that fails on a part of the kernel alone."""
    for name, own in _questions(trial.program, culprit, failure.kind == "internal-error"):
        asking = Config(trial.subject.ir, level=0, passes=(Step(name),))
        if _spoiled(runner, islice(own, _MOST_QUESTIONS), asking, name):
            return name
    return ""


def miscompiled_through(runner: Runner, trial: Trial) -> str:
    """In words, with the kernel, if the default build is wrong where the expression is an index."""
    kernel, table = trial.program, tables.table_of(trial.program)
    if not table or (x := table.store.value).dtype == "bool":
        return ""
    given = {**trial.inputs[-1]}
    given[table.store.buffer] = np.zeros_like(given[table.store.buffer])
    with suppress(WouldTrap), runner.fresh():
        (values,) = (output.value for output in evaluate(kernel, given).outputs)
        low, high = min(0, int(values.min())), int(values.max())
        if high - low < _MOST_ELEMENTS:
            gathering = tables.as_index(kernel, x, low, high)
            given[gathering.names[-1]] = np.arange(low, high + 1, dtype=x.dtype)
            bench = KernelBench(runner, gathering, [given], stock=True)
            if failure := bench.verdict(Config(trial.subject.ir, guarded=True)).failure:
                seen = f"With source = arange({low}, {high + 1}): {failure.message}"
                return (
                    f"The default build miscompiles this kernel too.\n{seen}\n{bench.builds.text()}"
                )
    return ""
