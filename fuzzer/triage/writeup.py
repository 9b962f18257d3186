"""A finding's report for TVM's issue tracker."""

from __future__ import annotations

import re
import textwrap
from difflib import unified_diff
from functools import partial
from urllib.parse import urlencode

from fuzzer.text import one_line, printable
from fuzzer.triage.diagnosis import Case
from fuzzer.triage.finding import PASSES, UNKNOWN, Finding
from fuzzer.triage.scripts import EMULATOR, emulator_script, hardware, message, repro_script
from fuzzer.triage.titles import happens, title
from fuzzer.triage.tvm_tests import file_for_test
from fuzzer.triage.values import Output, outputs_of, printed
from fuzzer.triage.wording import listed, of_config, plain_message
from generators.core.tensors import Array
from oracles import catalogue
from oracles.catalogue.target_kinds import is_checkers_report, is_real
from oracles.catalogue.tir_passes import analyser_in
from oracles.config import WITNESS, Config
from oracles.outcome import WRONG_VALUES

_TRACKER = "https://github.com/apache/tvm/issues"
_STAGES = {
    "import": "while it imports the model",
    "pass": "in the pass",
    "build": "while it builds the program",
    "run": "while it runs the program",
}
# By the folder in which a traceback starts.
_BEFORE_THE_BUILD = {
    "schedule": "while it schedules the kernel",
    "parser": "while it parses the script",
}
_FIRST_FRAME = re.compile(rf'Traceback.*\n  File "[^"]*/({"|".join(_BEFORE_THE_BUILD)})/')
_LABELS = {
    "tvm": "TVM",
    "llvm": "LLVM",
    "numpy": "NumPy",
    "cpu": "CPU",
    "onnx": "ONNX",
    "torch": "PyTorch",
}
# GitHub takes 65,536 characters in an issue.
_MAX_SCRIPT, _MAX_IR = 30_000, 6_000
# It refuses an address that is much longer.
_MAX_ADDRESS = 8_000
_SUSPECTS_NAMED = 3
_UNREDUCED = "This case has not been reduced, so most of it may have no part in the bug."
# A line of a stack, in a record from before those were left out.
_OUR_FRAME = re.compile(r'^(  File "(<script>|(backends|sandbox|common|fast)/)|Extension modules)')
# What C++ prints of an exception that nothing caught.
_LAST_WORDS = re.compile(r"^terminate called.*\n +what\(\):.*", re.M)
# An underscore inside a word is no markup, and titles are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>&#@|~$]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that the text cannot end."""
    return f"{_fence(text, 3)}{language}\n{printable(text).rstrip()}\n{_fence(text, 3)}"


def _code(text: object) -> str:
    line = one_line(text).strip() or "?"
    gap = " " if "`" in line else ""
    return f"{_fence(line, 1)}{gap}{line}{gap}{_fence(line, 1)}"


def _setting(config: Config) -> str:
    return _escaped(of_config(config)) or "the default build"


def rival(finding: Finding) -> str:
    """What the failing side was compared with."""
    baseline = finding.trial.baseline
    return finding.witness if baseline == WITNESS else str(baseline)


def _escaped(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text))
    # The brackets of a type stay readable: without "(" or "[" after them they make no link.
    return re.sub(r"\\\[([\d,]*)\\\](?!\(|\\\[|:)", r"[\1]", escaped)


def _expected(finding: Finding) -> list[str]:
    trial, outputs = finding.trial, outputs_of(finding)
    apart = trial.baseline != WITNESS and of_config(trial.baseline) != of_config(trial.subject)
    # A gradient is not what the program gives by itself.
    apart &= not catalogue.differentiates(trial.subject)
    # Where a later pass raises an error, the earlier ones may never have been built.
    apart &= not (trial.baseline.passes and finding.failure.stage == "pass")
    plain = _setting(trial.baseline) if apart else ""
    plain += " on the target llvm" * (trial.baseline.target == "llvm" != trial.subject.target)
    alike = f", as it does with {plain}{' alone' * (plain in _setting(trial.subject))}" * apart
    source = f"The program is valid, and should give this result{alike}."
    if finding.kind == "data-race":
        return ["No two threads should touch one element at once, unless both only read it."]
    if finding.kind == "invalid-ir" and finding.failure.stage == "pass":
        return ["The module is well formed, and should still be, with the same result type."]
    if not outputs:
        return ["The program is valid, so it should build and run."]
    open_ = any(output.bounds.unjudged.any() for output in outputs)
    note = " An element shown as `?` has no one right value." if open_ else ""
    lines = [printed(name, array) for name, array in trial.inputs[-1].items()]
    lines += ["", *(printed(x.name, x.expected, x.right_at) for x in outputs)]
    return [
        f"{source} The values come from {_escaped(finding.witness)}.{note}",
        fenced("\n".join(lines).strip()),
    ]


def _documented(finding: Finding) -> list[str]:
    """Only where TVM is at odds with the meaning itself, and not with another way of running."""
    of_values = finding.kind in WRONG_VALUES and not finding.has_wrong_type
    if not of_values or finding.trial.baseline != WITNESS:
        return []
    sentences = list(dict.fromkeys(finding.language.grammar.documented(finding.trial.program)))
    either = "Either the code or the documentation may be what needs the fix."
    return [" ".join([*sentences, either])] if sentences else []


def error_text(finding: Finding) -> str:
    """All that TVM said, and nothing of ours."""
    failure, whole = finding.failure, finding.diagnosis.error
    if finding.kind in WRONG_VALUES:
        return message(finding)
    if whole and not (is_checkers_report(failure) or failure.place.endswith(" generator")):
        if finding.kind not in ("crash", "hang"):
            return whole
        return "\n\n".join([failure.message, *_LAST_WORDS.findall(failure.detail), whole])
    detail = "\n".join(x for x in failure.detail.split("\n") if not _OUR_FRAME.match(x)).strip()
    return detail if failure.message in detail else f"{failure.message}\n\n{detail}".strip()


def observed_at(finding: Finding, observed: Array, place: int) -> str:
    return "unwritten" if finding.unwritten(observed).flat[place] else str(observed.flat[place])


def _observed(finding: Finding, output: Output) -> str:
    array = output.observed
    return (
        "" if array is None else printed(output.name, array, partial(observed_at, finding, array))
    )


def _actual(finding: Finding) -> list[str]:
    failure, (failed, tried) = finding.failure, finding.failed_runs
    stage = "" if finding.kind in WRONG_VALUES else _STAGES.get(failure.stage, "")
    if stage and failure.stage == "build" and (top := _FIRST_FRAME.match(finding.diagnosis.error)):
        stage = _BEFORE_THE_BUILD[top[1]]
    what = f"{'the program' if finding.kind in WRONG_VALUES else 'TVM'} {happens(finding)} {stage}"
    if analyser_in(finding.trial.subject) and finding.kind not in WRONG_VALUES:
        # The script calls it as the kernel is parsed, which is no stage of a build.
        stage, what = "", f"TVM {happens(finding)}"
    setting = _setting(finding.trial.subject)
    first = finding.language.prepared_by(finding.trial.program)
    if first and failure.stage in ("build", "run", ""):
        setting += f", after the {_code(first)} that it needs"
    words = f"With {setting}, {_escaped(what.strip())}"
    if failure.stage == "pass" and failure.culprit and stage:
        words += f" {_code(failure.culprit)}"
    words += f". It failed in {failed} of {tried} runs." if failed < tried else "."
    if (calls := len(finding.trial.inputs)) > 1 and finding.reduced:
        words += f" That is on the last of {calls} calls of one executable."
    if ignored := finding.diagnosis.ignored:
        words += f" That is the result of the call without {listed(list(map(_code, ignored)))}."
    lines = [*filter(None, (_observed(finding, x) for x in outputs_of(finding))), ""]
    return [words, fenced("\n".join([*lines, error_text(finding)]).strip())]


def _suspects(finding: Finding) -> list[str]:
    items = [
        f"{at}. {_code(x.file)}{f', {_code(x.function)}' * bool(x.function)}: {_escaped(x.why)}."
        for at, x in enumerate(finding.diagnosis.suspects[:_SUSPECTS_NAMED], 1)
    ]
    return ["**Where to look**, the likeliest first:", "\n".join(items)] if items else []


def _folded(summary: str, *parts: str) -> list[str]:
    return [f"<details>\n<summary>{summary}</summary>", *parts, "</details>"]


def _changes(before: str, after: str) -> str:
    """Every line of both, marked as in a diff."""
    old, new = before.splitlines(), after.splitlines()
    marked = list(unified_diff(old, new, n=len(old), lineterm=""))[3:]
    return "\n".join(marked) or textwrap.indent(after, " ")


def _case(finding: Finding, case: Case | None, label: str, brief: bool) -> list[str]:
    if not case:
        return []
    how = f": {_escaped(plain_message(case.message))}" if finding.kind in WRONG_VALUES else ""
    if not case.message:
        words = f"**The nearest case that passes** is the same {_escaped(case.change)}."
    elif finding.trial.subject.guarded or not how:
        words = f"**A realistic case** fails in the same way, {_escaped(case.change)}."
    else:
        words = f"**A realistic case** fails too, {_escaped(case.change)}{how}."
    if brief or not case.source:
        return [words]
    # The script of two spellings holds another program than the one that was located.
    if case.message or finding.essence:
        return [words, *_folded(label, fenced(case.source, "python"))]
    changes = fenced(_changes(finding.script.module, case.source), "diff")
    return [words, *_folded(f"{label}, against the script below", changes)]


def _faulty_code(finding: Finding) -> list[str]:
    view, diagnosis, language = finding.pass_view, finding.diagnosis, finding.language.syntax
    if view and len(view.before + view.after) <= 2 * _MAX_IR:
        parts = [f"Before {_code(view.name)}:", fenced(view.before, language)]
        parts += ["After it:", fenced(view.after, language)] if view.after else []
        return _folded("The IR at the pass", *parts)
    if 0 < len(diagnosis.code) <= 2 * _MAX_IR:
        label = f"{_escaped(diagnosis.code_label)}:"
        return _folded("The IR on the way", label, fenced(diagnosis.code, "python"))
    return []


def _environment(finding: Finding) -> list[str]:
    lines = [
        f"{_LABELS.get(name, name.capitalize())}: {value}"
        for name, value in finding.environment.items()
        if name != "fuzzer"
    ]
    judged = {name: state for name, state in finding.releases.items() if state != UNKNOWN}
    lines += [f"On {name}: {state}" for name, state in judged.items()]
    good = [_escaped(x) for x in judged if finding.earlier_results.get(x) == PASSES]
    news = [f"This is a regression: the case passes on {listed(good)}."]
    return [fenced("\n".join(lines)), *news * bool(finding.regression and good)]


def _steps(finding: Finding, most: int) -> list[str]:
    script = repro_script(finding)
    needs = finding.language.needs
    needs = f"{needs}, and the plugin that it names" if finding.plugin else f"only {needs}"
    about = f"needs {needs}, and exits with an error while the bug is there."
    if emulator_script(finding):
        seen = "It was seen on a software device: to run it there"
        if is_real(finding.environment.get("device", "")):
            seen = "It was seen on a GPU, without TVM's runtime for it: to run it so"
        if is_checkers_report(finding.failure):
            seen = "A GPU may not notice the fault, so to have the kernel checked"
        about = about.replace("only ", f"the {hardware(finding)}, ")
        about = f"{about} {seen}, put `{EMULATOR}` beside it."
    if finding.script_fault:
        about = "does not show the bug, as its first lines explain. Mend it before you report this."
    home = f"A regression test would go in {_code(file_for_test(finding))}."
    if len(script) > most:
        return [f"Run the attached `repro.py`, which is too long to paste. It {about}", home]
    return [f"This script {about}", fenced(script, "python"), home]


def issue_title(finding: Finding) -> str:
    return f"[Bug][{finding.language.title}] {title(finding)}"


def _body(finding: Finding, brief: bool = False, most_script: int = _MAX_SCRIPT) -> str:
    diagnosis = finding.diagnosis
    parts = [
        "### Expected behavior",
        *_expected(finding),
        *_documented(finding),
        "### Actual behavior",
        *_actual(finding),
        *[_UNREDUCED] * (not finding.reduced),
        *_suspects(finding),
        *_case(finding, diagnosis.realistic, "The realistic case", brief),
        *_case(finding, diagnosis.passing, "The case that passes", brief),
        *([] if brief else _faulty_code(finding)),
        "### Environment",
        *_environment(finding),
        "### Steps to reproduce",
        *_steps(finding, most_script),
        "### Triage",
        "* needs-triage",
    ]
    return "\n\n".join(parts) + "\n"


def issue_link(finding: Finding) -> str:
    """It opens TVM's issue form, filled in with as much of the report as an address can hold."""
    fields = {"title": issue_title(finding)[:250], "template": "bug-report.md"}
    for brief, most in ((False, _MAX_SCRIPT), (True, _MAX_SCRIPT), (True, 0)):
        link = f"{_TRACKER}/new?{urlencode(fields | {'body': _body(finding, brief, most)})}"
        if len(link) <= _MAX_ADDRESS:
            return link
    return f"{_TRACKER}/new?{urlencode(fields)}"


def search_link(finding: Finding) -> str:
    """It searches TVM's issues and pull requests for the same bug."""
    names = [*finding.blame.split(" + "), *finding.identity.patterns[:1]]
    words = [re.split(r"[\[ ]", str(name))[0].rpartition(".")[2] for name in names]
    sites = finding.language.grammar.sites(finding.trial.program)
    fillers = {site.operator for site in sites if site.filler}
    words = [words[0], *(word for word in words[1:] if word not in fillers)]
    words += [attribute.partition("=")[0] for attribute in finding.diagnosis.ignored]
    return f"{_TRACKER}?{urlencode({'q': ' '.join(dict.fromkeys(map(one_line, words)))})}"


def report_markdown(finding: Finding) -> str:
    """The first line is the issue's title. The rest follows TVM's bug template, and ends with
    links for whoever files it, in a comment that the tracker does not show."""
    links = f"Is it known? {search_link(finding)}\nTo file it: {issue_link(finding)}"
    head = f"# [Bug][{finding.language.title}] {_escaped(title(finding))}"
    if finding.status == "ignored":
        reason = _escaped(one_line(finding.mark.reason))
        head += f"\n\n**This finding is marked as ignored. Do not file it.** {reason}".rstrip()
    return f"{head}\n\n{_body(finding)}\n<!--\n{links}\n-->\n"
