"""PyTorch modules, through `torch.export` and TVM's importer, against eager PyTorch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from generators.core.bounds import Accuracy, WouldTrap
from generators.core.choices import Chooser
from generators.core.evaluation import Evaluation
from generators.core.profile import Profile
from generators.core.tensors import IllTyped, Inputs
from generators.core.triggers import Site
from generators.model.program import Model
from generators.model.serial import to_json
from generators.torch.grammar import TorchGrammar
from generators.torch.rule import works_in_place
from generators.torch.source import DERIVED, NAMED
from oracles.catalogue.torch_options import LARGER_EXAMPLE, OPTIONS, UNDECOMPOSED
from oracles.checks.oracle import Pair, Scope
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial, Verdict
from oracles.judging.compare import difference
from oracles.languages.imported import ImportedLanguage
from oracles.languages.imported.bench import ImportedBench, ask_witness
from oracles.languages.language import Failing
from oracles.outcome import REFUSAL, WRONG_VALUES, Build, Failed, Failure
from oracles.sandbox.runner import Runner

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_WITNESS = "oracles.backends.witnesses.torch"
_EXPORT_DIFFERS = "torch.export changes the results or fixes a size, before TVM"
_MOST_PARTS = 16


def _way(failure: Failure) -> tuple[str, ...]:
    return () if failure.kind in WRONG_VALUES else (failure.kind, failure.place)


def _decomposed(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(step for step in steps if step.name != UNDECOMPOSED)


class TorchBench(ImportedBench):
    service = "oracles.backends.importers.torch_frontend"

    @staticmethod
    def witness(runner: Runner, program: Model, inputs: Inputs, allowed: Accuracy) -> Evaluation:
        found: Evaluation | str = ask_witness(runner, _WITNESS, program, inputs)
        if isinstance(found, str):
            raise WouldTrap(found)
        return found

    def _judge(self, config: Config, rival: Config | None) -> Verdict:
        """TVM is blamed only if the graph that it is given still means what the module does."""
        verdict = super()._judge(config, rival)
        failure = verdict.failure
        if not failure:
            return verdict
        # An export that has fixed the example's size admits no script that runs at another.
        is_resized = failure.is_finding and Step(LARGER_EXAMPLE) in config.importer
        if failure.kind in WRONG_VALUES or failure.stage == "run" or is_resized:
            outputs = self.frontend.as_exported(self.program, config, self.inputs[verdict.index])
            if outputs is None or difference(outputs, self.reference(verdict.index).outputs):
                return Verdict(Failure(REFUSAL, _EXPORT_DIFFERS, "construct"))
        return verdict


class TorchLanguage(ImportedLanguage):
    grammar: TorchGrammar = TorchGrammar()
    bench = TorchBench
    title, needs, syntax = "PyTorch", "TVM, PyTorch and NumPy", "python"
    packages = ("torch",)
    share = 0.3
    # An operator has many overloads and promotions, and its converter forgets them one by one.
    links_by_operator = False
    options = (*OPTIONS, LARGER_EXAMPLE, NAMED, DERIVED)

    def obstacle(self, build: Build) -> str | None:
        if "torch" in build.packages:
            return None
        return (
            "TVM's Python lacks PyTorch; in the project's folder run: pip install \".[torch]\", "
            "or for another TVM: PYTHON -m pip install torch"
        )

    def programs(self, runner: Runner, profile: Profile) -> SearchStrategy[Model]:
        converted: frozenset[str] = frozenset()
        with suppress(Failed):
            converted = frozenset(runner.service(self.bench.service).converters())
        return self.grammar.programs(profile, self.witness(runner), converted)

    def drawn_options(self, scope: Scope, model: Model, choose: Chooser) -> Iterable[str]:
        # Many converters are reached only where nothing is decomposed.
        yield from (x for x in OPTIONS if choose.chance(0.7 if x == UNDECOMPOSED else 0.12))
        if any(leaf.dynamic for leaf in model.leaves):
            yield from [LARGER_EXAMPLE] * choose.chance(0.5)
            yield from [choose.choice((NAMED, DERIVED))] * choose.chance(0.3)

    def _propose(self, scope: Scope, bench: ImportedBench, choose: Chooser) -> Iterator[Pair]:
        """One export serves with and without decomposition."""
        steps = tuple(map(Step, self.drawn_options(scope, bench.program, choose)))
        again = choose.chance(0.5)
        yield WITNESS, (config := Config(scope.ir, importer=steps))
        if Step(UNDECOMPOSED) in steps:
            failure = bench.failure_before_compiling(config)
            if failure.kind == REFUSAL if failure else again:
                yield WITNESS, replace(config, importer=_decomposed(steps))

    def writes_to_a_view(self, sites: Sequence[Site]) -> bool:
        names = [site.operator for site in sites if site.operator != "aten.clone"]
        return any(map(works_in_place, names[1:]))

    def underlying(self, runner: Runner, trial: Trial, failure: Failure) -> Failing | None:
        if in_relax := super().underlying(runner, trial, failure):
            return in_relax
        if failure.is_finding and (call := self._failing_part(runner, trial, failure)):
            return super().underlying(runner, *call) or call
        return None

    def _failing_part(self, runner: Runner, trial: Trial, failure: Failure) -> Failing | None:
        """A call that an operator decomposes into, if that fails alone in the same way.

        Otherwise one converter's fault would be found anew in each operator that leads to it.
        """
        config, frontend = trial.subject, runner.service(self.bench.service)
        if Step(UNDECOMPOSED) in config.importer:
            return None
        try:
            converted = frontend.converted_calls(trial.program, config, trial.inputs[-1])
        except Failed:
            return None
        calls = {
            (model.operators[0], *(x.dtype for x in inputs.values())): (model, inputs)
            for model, inputs in converted
            if model.operators[0] not in trial.program.operators
        }
        # Most parts are right, and that is seen sooner without decomposing them once more.
        as_it_is = replace(config, importer=(Step(UNDECOMPOSED), *config.importer))
        for model, inputs in list(calls.values())[:_MOST_PARTS]:
            with suppress(IllTyped, WouldTrap):
                bench = self.bench(runner, self.grammar.from_json(to_json(model)), [inputs])
                if self.is_cleared(bench, WITNESS, as_it_is):
                    continue
                own = bench.early_verdict(config).failure
                if own and _way(own) == _way(failure):
                    return replace(trial, program=model, inputs=(inputs,)), own
        return None

    def gaps(self, runner: Runner) -> Mapping[str, Sequence[str]]:
        theirs = runner.service(self.bench.service).converters()
        return {"operators not drawn": sorted(set(theirs) - set(self.grammar.operators))}
