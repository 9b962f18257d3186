"""ONNX models through TVM's importers, against onnxruntime and ONNX's reference evaluator."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from generators.core.bounds import Accuracy, WouldTrap
from generators.core.choices import Chooser
from generators.core.evaluation import Evaluation
from generators.core.tensors import Inputs
from generators.model import edits, serial
from generators.model.program import ABSENT, INPUT, Model
from generators.onnx import forms, meaning, spelling
from generators.onnx.grammar import OnnxGrammar
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.judging.bench import Trial
from oracles.languages.imported import ImportedLanguage
from oracles.languages.imported.bench import ImportedBench, ask_witness
from oracles.outcome import STATEMENT, Build, Culprit, Disagreement, Failure
from oracles.sandbox.runner import Runner

_WITNESS = "oracles.backends.witnesses.onnx"
_PACKAGES = ("onnx", "onnxruntime")
_RELAY = "relay"


class OnnxBench(ImportedBench):
    service = "oracles.backends.importers.onnx"

    @staticmethod
    def witness(runner: Runner, program: Model, inputs: Inputs, allowed: Accuracy) -> Evaluation:
        found: Evaluation | WouldTrap = ask_witness(runner, _WITNESS, program, inputs)
        # Without the types of its results it is a reducer's guess, which may well be invalid.
        if isinstance(found, Disagreement) and set(program.outputs) <= program.types.keys():
            op, how = found.args
            runner.disagreements[op] += 1
            runner.log(f"witnesses differ on {op}: {how}\n{json.dumps(serial.to_json(program))}\n")
        if isinstance(found, WouldTrap):
            raise found
        return found

    def overlooks_a_constant(self, config: Config, refusal: Failure) -> bool:
        """Whether a converter asks for an operand to be constant that is so in all of its nodes."""
        if Step("keep_params_in_input") in config.importer:
            # It is documented to make inputs of the initializers.
            return False
        words = set(re.findall(r"\w+", refusal.message.lower()))
        constants = {leaf.name for leaf in self.program.leaves if leaf.form != INPUT}
        asked = {
            arg
            for node in edits.every_node(self.program)
            if f"{STATEMENT}{node.op}." in refusal.detail
            for at, arg in enumerate(node.args)
            if meaning.is_setting(node, at) and node.slots[at].lower() in words and arg != ABSENT
        }
        return "constant" in words and bool(asked) and asked <= constants


class OnnxLanguage(ImportedLanguage):
    grammar, bench, title = OnnxGrammar(), OnnxBench, "ONNX"
    share, needs, packages = 0.4, "TVM, NumPy and onnx", _PACKAGES
    options = (
        "keep_params_in_input",
        "shape_dict",
        "unsanitized_names",
        _RELAY,
        *spelling.SPELLINGS,
    )
    shape_operators = ("Shape",)

    def drawn_options(self, scope: Scope, model: Model, choose: Chooser) -> Iterator[str]:
        dynamic = any(leaf.dynamic for leaf in model.leaves)
        relay = _RELAY in scope.build.irs and choose.chance(0.5)
        # Relay's importer asks for the size of every dim.
        if dynamic and (relay or choose.chance(0.15)):
            yield "shape_dict"
        elif dynamic and choose.chance(0.15):
            yield choose.choice(spelling.OF_DIMS)
        if relay:
            yield _RELAY
            return
        held = (forms.INITIALIZER, forms.LISTED_INITIALIZER)
        if any(leaf.form in held for leaf in model.leaves) and choose.chance(0.2):
            yield "keep_params_in_input"
        if choose.chance(0.08):
            yield spelling.EXPORTED_NAMES
            if choose.chance(0.25):
                yield "unsanitized_names"

    def tvm_package(self, config: Config) -> str:
        return _RELAY if Step(_RELAY) in config.importer else ""

    def obstacle(self, build: Build) -> str | None:
        if not (lacking := [name for name in _PACKAGES if name not in build.packages]):
            return None
        return (
            f"TVM's Python lacks {' and '.join(lacking)}; run: pip install {' '.join(lacking)}, "
            "or for an added release `env add` again"
        )

    def lacking_operators(self, build: Build) -> Sequence[str]:
        return build.lacks.get(self.grammar.name, ())

    def gaps(self, runner: Runner) -> Mapping[str, Sequence[str]]:
        theirs, ours = set(runner.service(self.bench.service).operators()), self.grammar.operators
        return {"operators not drawn": sorted(theirs - {*ours, "Constant"})}

    def default_build(self, config: Config) -> Config:
        """Relay's importer needs the sizes. Neither it nor a spelling is an option of Relax's."""
        if Step(_RELAY) not in config.importer:
            kept = tuple(step for step in config.importer if step.name in spelling.SPELLINGS)
            return Config(config.ir, importer=kept)
        return Config(config.ir, importer=config.importer)

    def blame(self, trial: Trial, failure: Failure, culprit: Culprit) -> str:
        operators = super().blame(trial, failure, culprit)
        return f"{operators} in Relay" if Step(_RELAY) in trial.subject.importer else operators
