"""A finding's `repro.py`, and the software device that may stand beside it."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace

from fuzzer.text import one_line
from fuzzer.triage.finding import Finding
from fuzzer.triage.titles import title
from fuzzer.triage.wording import plain_message
from generators.core.source import literal
from oracles.catalogue.target_kinds import GPU_KINDS, kind_of
from oracles.outcome import EMULATOR_BEGINS, EMULATOR_ENDS, SCHEDULE_CUT, Script

EMULATOR = "emulator.py"
_LOAD_EMULATOR = f"""\
import pathlib
import runpy

# Where there is no such {{hardware}}, this file runs the kernels in software.
if (emulator := pathlib.Path(__file__).with_name("{EMULATOR}")).exists():
    globals().update(runpy.run_path(str(emulator)), __name__=__name__, __file__=__file__)"""


def comment(*paragraphs: str) -> str:
    """Python comments that the text cannot end."""
    # On a file's first lines, Python would take this for the name of the file's encoding.
    texts = (re.sub("coding([:=])", r"coding \1", one_line(text)) for text in paragraphs)
    # TVMScript would take these for the start of a string, and not find the module behind them.
    texts = (re.sub('"(?="")', '" ', text) for text in texts)
    return "\n#\n".join("\n".join(f"# {line}" for line in textwrap.wrap(t, 98)) for t in texts)


def message(finding: Finding) -> str:
    """How it fails, without the value that new memory was filled with."""
    if finding.has_unwritten_output:
        return "the output holds memory that was never written"
    return plain_message(finding.failure.message)


def heading(finding: Finding) -> tuple[str, str]:
    return f"{title(finding)}.", f"TVM {finding.environment.get('tvm')}: {message(finding)}"


def _doubt(finding: Finding) -> str:
    return finding.script_fault and (
        "The bug is confirmed, and `python -m fuzzer replay` shows it. By a fault of the fuzzer, "
        f"this script does not: {finding.script_fault}"
    )


def hardware(finding: Finding) -> str:
    """What its software device stands in for."""
    return "GPU" if kind_of(finding.trial.subject.target) in GPU_KINDS else "CPU"


def without_emulator(script: Script, instead: str) -> tuple[Script, str]:
    """The script with other lines in place of its software device, and that device's source."""
    before, found, rest = script.preamble.partition(EMULATOR_BEGINS)
    emulator, _, after = rest.partition(EMULATOR_ENDS)
    return replace(script, preamble=before + instead * bool(found) + after), emulator.strip()


def may_lack_steps(script: Script, stored: Script) -> bool:
    """Whether a script that is written anew cuts a schedule short, or schedules fewer kernels."""
    new, old = (len(re.findall(r"^def schedule\d*\(", x.text(), re.M)) for x in (script, stored))
    return SCHEDULE_CUT in script.text() or new < old


def emulator_script(finding: Finding) -> str:
    """Empty if it needs none."""
    source = without_emulator(finding.script, "")[1]
    head = f"# Stands in for a {hardware(finding)} when repro.py runs."
    return source and f"{head}\n\nimport numpy as np\nimport tvm\n\n{source}\n"


def repro_script(finding: Finding, whole: bool = False) -> str:
    """If `whole`, the software device is inside it."""
    setup = ""
    if finding.plugin:
        setup = (
            "import os\nimport runpy\nimport sys\n\n"
            "# Found with a plugin. If that has moved, give its path as the argument.\n"
            f"plugin = sys.argv[1] if len(sys.argv) > 1 else {literal(finding.plugin)}\n"
            "sys.path.insert(0, os.path.dirname(plugin))\n"
            'PASSES = runpy.run_path(plugin).get("PASSES")'
        )
    head = comment(
        *heading(finding), _doubt(finding) or "This script fails while the bug is there."
    )
    loading = _LOAD_EMULATOR.format(hardware=hardware(finding))
    script = finding.script if whole else without_emulator(finding.script, loading)[0]
    return f"{head}\n\n{script.text(setup)}"
