"""Traits, configurations and errors in the words of TVM's users."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from fuzzer.triage.diagnosis import DEFAULT, Diagnosis
from generators.core.tensors import type_of
from generators.onnx import spelling
from generators.torch.source import NAMED
from oracles.catalogue.target_kinds import kind_of
from oracles.catalogue.tir_passes import analyser_in
from oracles.catalogue.torch_options import LARGER_EXAMPLE, OPTIONS
from oracles.config import Config, Step
from oracles.judging.bench import Trial
from oracles.languages import LANGUAGES

_WAYS_TO_EXPORT = {
    spelling.EXPORTED_NAMES: "an exporter's tensor names",
    spelling.UNNAMED_DIMS: "unnamed dims",
    spelling.DISTINCT_DIMS: "a name for each dim",
    spelling.DERIVED_DIMS: "derived dims",
    NAMED: "named dims",
    LARGER_EXAMPLE: "an export at a larger size",
}
_TRAITS = {
    "empty": "an empty tensor",
    "scalar": "a 0-d tensor",
    "symbolic": "a symbolic dim",
    "dynamic": "a dynamic dim",
    "constant": "a constant operand",
    "closure": "a closure",
    "named-constants": "a constant bound to a variable",
    "named-tuples": "a tuple bound to a variable",
    "local": "a local function",
    "private": "a private function",
    "unlike sizes": "operands of different sizes",
    "long": "a long axis",
    "rank 3": "3 or more dims",
    "rank 5": "5 or more dims",
    "negative axis": "a negative axis",
    "nan": "a NaN",
    "extreme": "extreme values",
    "large": "large values",
    "negative": "negative values",
    "zero": "a zero",
    "old opset": "an old opset",
    "extra output": "a further output",
    "second result": "a later result",
    "a division in the dividend": "a quotient or remainder in the dividend",
    "int": "integers",
    "uint": "unsigned integers",
    "signed": "integers",
    "unsigned": "unsigned integers",
    # Nearly every real tensor has.
    "several elements": "",
}
# They are often just what a reducer was left with. The types say more, and claim nothing.
OF_SHAPES = ("rank 3", "rank 5", "unlike sizes", "long")
# Attributes of the grammar's own, which no script has.
_CONSTRUCTS = {
    "nested": "a nested tuple",
    "through=symbols": "a cast to symbolic dims",
    "through=unknown-shape": "a cast to an unknown shape",
    "through=unknown-rank": "a cast to an unknown rank",
}
_TYPES_NAMED, _LONGEST_SETTING, _LONGEST_GIST = 3, 56, 64
# TVM prints an operator with all its fields.
_DUMPED_OPERATOR = re.compile(r'ir\.Op\(span=.*?(?:name="([\w.]+)".*?(?:support_level=\d+\)|$)|$)')
_CHECK = re.compile(r"Check failed: (.+?)(?: is false| \([^()]* vs\. [^()]*\))?(?: ?: (.*)|$)")


def attributes_of(trait: str) -> list[str]:
    """The names of those that it may stand for."""
    return trait.partition("=")[0].split("/")


def settings_of(trait: str, stated: Mapping[str, Any]) -> list[str]:
    """The attributes that a trait stands for, each as "name=value"."""
    names = [name for name in attributes_of(trait) if name in stated]
    settings = {name: f"{name}={stated[name]}".replace(", ", ",") for name in names}
    return [x if len(x) <= _LONGEST_SETTING else name for name, x in settings.items()]


def of_trait(trait: str, stated: Mapping[str, Any]) -> str:
    """Empty for one that is not worth a word."""
    if trait in _CONSTRUCTS:
        return _CONSTRUCTS[trait]
    if settings := settings_of(trait, stated):
        return listed(settings)
    if trait in _TRAITS:
        return _TRAITS[trait]
    return re.sub("^with ", "the operand ", trait).replace(" as input", " as a graph input")


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def on_types(trial: Trial, preposition: str = "on") -> str:
    types = list(dict.fromkeys(str(type_of(x)) for x in trial.inputs[-1].values()))
    return f"{preposition} {listed(types[:_TYPES_NAMED]) or 'larger constants'}"


def as_argument(option: Step) -> str:
    """An importer's option as a user writes it, or a way to export in words."""
    if option.name in _WAYS_TO_EXPORT:
        return _WAYS_TO_EXPORT[option.name]
    return "{}={}".format(*OPTIONS[option.name]) if option.name in OPTIONS else str(option)


def of_config(config: Config) -> str:
    """What was asked of TVM. Empty for its default build on the CPU."""
    ours = [step for step in config.importer if step.name in _WAYS_TO_EXPORT]
    parts = list(map(as_argument, ours))
    for what, steps in {
        "the analyser{}" if analyser_in(config) else "the pass{}": config.passes,
        "the schedule primitive{}": [step.name for step in config.schedule],
        "the PassContext option{}": config.options,
        "the importer's option{}": [as_argument(x) for x in config.importer if x not in ours],
    }.items():
        if steps:
            plural = "es" if "pass{" in what else "s"
            parts.append(
                f"{what.format(plural * (len(steps) > 1))} {listed(list(map(str, steps)))}"
            )
    parts += [f"{step.name} disabled" for step in config.disabled]
    if config.level is not None:
        language, level = LANGUAGES[config.ir], f"opt_level={config.level}"
        if config.level and language.with_level:
            level += f" and {language.with_level}"
        elif not config.level and language.besides_level_0:
            level += f" ({language.besides_level_0})"
        parts.append(level)
    if config.target != "llvm":
        parts.append(f"the target {config.target if kind_of(config.target) else '?'}")
    parts += ["only dlight's Fallback rule"] * bool(config.gpu_rules)
    parts += [f"the {config.executor} executor"] * bool(config.executor)
    return listed(parts)


def of_exposure(diagnosis: Diagnosis) -> str:
    build = "the default build" if diagnosis.exposure == DEFAULT else "opt-in"
    return f"{build}, {'ordinary' if diagnosis.ordinary else 'unusual'} inputs"


def plain_message(message: str) -> str:
    """Older records end with the tolerance that would hide the wrong value, which helps nobody."""
    return re.sub(r"; agrees at (no tolerance|rtol = atol = \S+)", "", message)


def gist(message: str) -> str:
    """The few words of an error that tell it from others."""
    kind, _, text = message.partition(": ")
    if not re.fullmatch(r"[A-Z]\w+", kind):
        kind, text = "", message
    text = _DUMPED_OPERATOR.sub(lambda match: match[1] or "", text)
    text = re.split(r"# from tvm|(Function: )?(#\[version\b|\bfn \(%)", text)[0]
    text = text.rpartition("with the following errors:")[2]
    # A module's long path would crowd out the name that it lacks.
    text = re.sub(r"^error: |(?<=module )'[\w.]+' (?=has no)|\(0x[\w.]*\)", "", text)
    text = re.sub(r'I\.GlobalVar\(("\w+")\)', r"\1", text)
    text = re.sub(
        r'^In \S*,? ?|\(in the generated .*|[`"]|(ErrorContext\(|Error in pass:| --> ).*', "", text
    )
    if check := _CHECK.search(text):
        text = check[2] or f"Check failed: {check[1]}"
    text = re.split(r"(?<=[\w)])(?<!\bvs)\.(?: |$)", text.strip())[0]
    # Its message is only the key.
    text = f"{kind}: {text}" if kind == "KeyError" else text
    return textwrap.shorten(text, _LONGEST_GIST, placeholder=" ...").strip(" ,:") or kind
