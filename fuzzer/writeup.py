"""A finding in words: its title, its script and its report."""

from __future__ import annotations

import re
import textwrap

from fuzzer.finding import Finding
from fuzzer.terminal import one_line, printable
from generators.operator import literal

_HAPPENS = {
    "wrong-result": "gives wrong values",
    "edge-value": "gives wrong values on extreme inputs",
    "data-race": "has a data race",
    "crash": "crashes",
    "hang": "hangs",
    "invalid-ir": "produces ill-formed IR",
    "internal-error": "raises an internal error",
}


def title(finding: Finding) -> str:
    operators = ", ".join(dict.fromkeys(finding.trial.program.operators))
    on = (
        f" on {operators}"
        if operators and not set(operators.split(", ")) & set(finding.blame.split())
        else ""
    )
    return one_line(f"{finding.blame} {_HAPPENS[finding.kind]}{on}")


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(one_line(text), 98))


def repro_script(finding: Finding) -> str:
    setup = ""
    if finding.plugin:
        setup = (
            "import runpy\nimport sys\n\n"
            "# Found with a plugin. If that has moved, give its path as the argument.\n"
            f"plugin = sys.argv[1] if len(sys.argv) > 1 else {literal(finding.plugin)}\n"
            'PASSES = runpy.run_path(plugin).get("PASSES")'
        )
    head = (
        _comment(f"{title(finding)}."),
        _comment(f"TVM {finding.environment.get('tvm')}: {finding.failure.message}"),
        _comment("This script fails while the bug is there."),
    )
    return "\n#\n".join(head) + "\n\n" + finding.script.text(setup)


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that the text cannot end."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def report_markdown(finding: Finding) -> str:
    environment = "\n".join(f"{name}: {value}" for name, value in finding.environment.items())
    return "\n\n".join(
        [
            f"# [Bug] {title(finding)}",
            "### Expected behavior",
            f"The same as with {finding.trial.baseline}.",
            "### Actual behavior",
            fenced(finding.failure.detail or finding.failure.message),
            "### Environment",
            fenced(environment),
            "### Steps to reproduce",
            fenced(repro_script(finding), "python") + "\n",
        ]
    )
