"""A finding's title: what is to blame, what it does, and on what condition."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from fuzzer.text import one_line
from fuzzer.triage.finding import Finding
from fuzzer.triage.values import outputs_of
from fuzzer.triage.wording import (
    OF_SHAPES,
    as_argument,
    attributes_of,
    gist,
    listed,
    of_trait,
    on_types,
    settings_of,
)
from generators.core import dtypes
from generators.core.tensors import type_of
from generators.core.triggers import VALUE_TRAITS, Site
from oracles import catalogue
from oracles.catalogue.analysers import ANALYSERS
from oracles.catalogue.target_kinds import is_checkers_report, is_invalid_source
from oracles.catalogue.tir_passes import analyser_in
from oracles.outcome import HOST_ACCESS, RUN_CHANGED, RUNAWAY, WRONG_VALUES

_OPERATORS_NAMED, _CONDITIONS_NAMED, _STEPS_NAMED = 3, 3, 2
_PYTHONS_ERRORS = ("TypeError", "AttributeError", "IndexError")


def _looks_stale(got: np.generic, wanted: np.generic) -> bool:
    """As whatever memory held does: such a number is another in each run, and tells nothing."""
    size, usual = abs(float(got)), max(abs(float(wanted)), 1)
    # A dtype's limits lie at powers of two.
    is_limit = not np.isfinite(size) or not size or abs(np.log2(size) - round(np.log2(size))) < 1e-2
    return not is_limit and not 1e-20 < size < 1e6 * usual


def _wrong_values(finding: Finding) -> str:
    if finding.observed and len(finding.observed) != len(finding.expected):
        return "gives the wrong number of outputs"
    for right, seen in zip(finding.expected, finding.observed, strict=False):
        if right.shape == seen.shape and right.dtype != seen.dtype:
            return f"gives {seen.dtype} instead of {right.dtype}"
        if type_of(right) != type_of(seen):
            return f"gives {type_of(seen)} instead of {type_of(right)}"
    if finding.failure.message.startswith(RUN_CHANGED):
        what = finding.failure.message.removeprefix(f"{RUN_CHANGED} ")
        return "writes out of bounds" if what.startswith("memory") else f"overwrites {what}"
    if finding.has_guard_bytes:
        return "reads out of bounds"
    if finding.has_unwritten_output:
        return "gives uninitialised memory"
    if [x.size for x in finding.expected] == [x.size for x in finding.observed] == [1]:
        got, wanted = (arrays[0].flat[0] for arrays in (finding.observed, finding.expected))
        if got.dtype.kind == "f" and np.isclose(got, wanted, rtol=1e-3, atol=0):
            return "loses precision"
        if _looks_stale(got, wanted):
            return "gives a wrong value"
        # A zero may only stand for the answers that are right.
        answer = str(wanted) if wanted else outputs_of(finding)[0].right_at(0, str(wanted))
        return f"gives {got!s} instead of {answer}"
    return "gives wrong values"


def happens(finding: Finding) -> str:
    failure = finding.failure
    if finding.kind in WRONG_VALUES:
        return _wrong_values(finding)
    if finding.kind == "data-race":
        return "has a data race"
    if failure.is_host_access:
        return HOST_ACCESS
    if is_checkers_report(failure):
        return "misaligns an access" if "not aligned" in failure.message else "goes out of bounds"
    if finding.kind == "crash":
        signal = re.search(r"SIG[A-Z]+", failure.message)
        if failure.message.startswith(RUNAWAY):
            return "allocates without end"
        return f"crashes ({signal[0]})" if signal else "crashes"
    if finding.kind == "invalid-ir":
        if failure.stage == "construct":
            return "infers a wrong shape"
        return "emits invalid source" if is_invalid_source(failure) else "produces ill-formed IR"
    return "hangs" if finding.kind == "hang" else "fails"


def _does(finding: Finding) -> str:
    """What the script makes of an analyser's bound or map is no value that the analyser gave."""
    analyser = ANALYSERS.get(analyser_in(finding.trial.subject))
    is_indirect = analyser and analyser.is_indirect and finding.kind in WRONG_VALUES
    return "gives a wrong answer" if is_indirect else happens(finding)


def _telling(site: Site, incidental: Collection[str]) -> list[str]:
    lesser = [trait for trait in VALUE_TRAITS if trait in site.details][1:]
    traits = site.traits.difference(lesser, incidental, OF_SHAPES)
    # "negative position" and "roi as input" have said that the operand is there.
    said = {word for trait in traits if not trait.startswith("with ") for word in trait.split()}
    return sorted(x for x in traits if not (x.startswith("with ") and x.split()[1] in said))


def conditions(finding: Finding) -> list[str]:
    """What is unusual about the reduced calls, the most telling first."""
    trial, grammar = finding.essence or finding.trial, finding.language.grammar
    program, inputs = trial.program, trial.inputs[-1]
    calls = grammar.sites(program, inputs), grammar.stated(program), grammar.incidental(program)
    present = list(dict.fromkeys(x.dtype.name for x in inputs.values()))
    # A gradient is only ever taken by a scalar, in float64.
    forced = ["float64", "scalar"] * catalogue.differentiates(trial.subject)
    found: dict[str, int] = {}
    for site, stated, incidental in zip(*calls, strict=True):
        for trait in _telling(site, [*incidental, *forced]):
            alike = [x for x in present if x in dtypes.ALL and dtypes.family(x) == trait]
            words = alike[0] if alike else of_trait(trait, stated)
            words = grammar.in_words(program, trait) or words
            if words and words.removeprefix("a ") not in finding.blame:
                # Any one of its nodes may hold a model to its opset.
                found[words] = 2 if trait == "old opset" else trait not in site.kinds
    return sorted(found, key=found.__getitem__)


def _other_settings(finding: Finding) -> list[str]:
    """Of a lone call, the attributes that no trait stands for, and that are not the least."""
    trial, grammar = finding.essence or finding.trial, finding.language.grammar
    sites = grammar.sites(trial.program, trial.inputs[-1])
    if len(sites) != 1 or not finding.reduced:
        return []
    (stated,) = grammar.stated(trial.program)
    named = {name for trait in sites[0].traits for name in attributes_of(trait)}
    odd = (name for name, value in stated.items() if name not in named and not _is_least(value))
    settings = [setting for name in odd for setting in settings_of(name, stated)]
    # One that is too long to spell, such as a callee, says more than the others together.
    return settings if all("=" in setting for setting in settings) else []


def _is_least(value: object) -> bool:
    """Where the reducer leaves an attribute that the call must have. A float may be anywhere."""
    if isinstance(value, float):
        return True
    items = value if isinstance(value, tuple) else (value,)
    return items in (tuple(range(len(items))), (0,) * len(items), (1,) * len(items))


def _blame(finding: Finding) -> str:
    parts = (part.split(" ") for part in finding.blame.split(" + "))
    named = (" ".join(map(finding.language.name_in_script, words)) for words in parts)
    return " + ".join(dict.fromkeys(named))


def _operators(finding: Finding) -> list[str]:
    """Those that the blame does not name."""
    trial = finding.essence or finding.trial
    sites = finding.language.grammar.sites(trial.program)
    needed = [site for site in sites if not site.filler]
    # Of the fillers, only a lone one with nothing else to say is worth its name.
    shown = needed or ([] if conditions(finding) else sites)
    names = dict.fromkeys(finding.language.name_in_script(x.written or x.operator) for x in shown)
    return [name for name in names if name not in _blame(finding).split()][:_OPERATORS_NAMED]


def _settings(finding: Finding) -> list[str]:
    """The steps, options and target that the reducer had to leave, and that are not blamed."""
    if not finding.reduced:
        return []
    subject, blamed = finding.trial.subject, finding.blame.split()
    steps = [step.name for step in (*subject.passes, *subject.schedule)]
    # Those that a pass needs before it say nothing of the bug.
    needs = catalogue.prerequisites(subject)
    is_about_gpus = finding.blame.startswith((subject.target, "dlight"))
    names = {
        "after": [name for name in steps if name not in needs],
        "under": [*(step.name for step in subject.options), *map(as_argument, subject.importer)],
        "for": [subject.target] * (subject.target != "llvm" and not is_about_gpus),
    }
    others = {
        word: [x for x in dict.fromkeys(some) if x not in blamed] for word, some in names.items()
    }
    return [f"{word} {listed(some[-_STEPS_NAMED:])}" for word, some in others.items() if some]


def _shows_types(finding: Finding, has_operators: bool, has_conditions: bool) -> bool:
    """Where they may say what nothing else does: a rank, or that an operand is broadcast."""
    program, grammar = finding.trial.program, finding.language.grammar
    if not (shapes := {x.shape for x in finding.trial.inputs[-1].values()}):
        return False
    if has_conditions:
        # An unnamed list of strides or pads was all that told the rank.
        calls = zip(grammar.stated(program), grammar.incidental(program), strict=True)
        return any(isinstance(stated.get(x), tuple) for stated, unnamed in calls for x in unnamed)
    are_plain = finding.ir == "tir" or (len(shapes) == 1 and len(shapes.pop()) <= 2)
    return not (has_operators and are_plain)


def _error(finding: Finding) -> str:
    failure = finding.failure
    if finding.kind not in ("internal-error", "invalid-ir") or failure.stage == "construct":
        return ""
    # An error that says nothing, or only what Python says anywhere, is known by where it is raised.
    is_pythons = failure.message.startswith(_PYTHONS_ERRORS) and " in " not in failure.place
    function = failure.place.rpartition(":")[2] * (is_pythons or ": " not in failure.message)
    return gist(failure.message) + f" in {function}" * function.isidentifier()


def title(finding: Finding) -> str:
    operators, ignored = _operators(finding), finding.diagnosis.ignored
    error = _error(finding)
    words = [_blame(finding), "sometimes" * finding.is_flaky]
    if ignored:
        words += [f"ignores {listed(list(ignored))}", f"of {listed(operators)}" * bool(operators)]
    else:
        needs = conditions(finding)[: _CONDITIONS_NAMED - bool(error)] if finding.reduced else []
        is_its_code = (finding.kind, finding.failure.stage) == ("crash", "run")
        words += ["gives code that"] * (is_its_code and bool(finding.culprit.name))
        words += [_does(finding), f"on {listed(operators)}" * bool(operators)]
        if _shows_types(finding, bool(operators), bool(needs)):
            words.append(types := on_types(finding.trial, "of" if operators else "on"))
            needs = [need for need in needs if f" {need}[" not in types]
        if all(need.startswith("the operand") for need in needs):
            needs = [*needs, *_other_settings(finding)][:_CONDITIONS_NAMED]
        words += [f"with {listed(needs)}"] * bool(needs)
    words += ["from the second call on"] * (finding.reduced and len(finding.trial.inputs) > 1)
    text = " ".join([*words, *_settings(finding)]).rstrip() + f": {error}" * bool(error)
    return " ".join(one_line(text).split())
