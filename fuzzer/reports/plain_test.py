"""A finding as one plain function, to be pasted into one of TVM's own test files."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzzer.reports.exporting import NotExported, behaviour, block, imports_apart
from fuzzer.triage.finding import Finding
from fuzzer.triage.scripts import comment, hardware, without_emulator
from fuzzer.triage.titles import title
from fuzzer.triage.tvm_tests import file_for_test
from generators.core.source import literal
from oracles.backends.common.endings import STAGE
from oracles.catalogue.target_kinds import is_checkers_report, kind_of
from oracles.outcome import RUNAWAY, Script

# As TVM's pyproject.toml has them.
RUFF_SETTINGS = """\
line-length = 100
target-version = "py310"
lint.select = ["E", "F", "I", "UP", "RUF"]
lint.ignore = ["UP028", "UP030", "UP031", "RUF043", "RUF059"]
lint.isort.known-first-party = ["tvm"]
"""
# Or else the watchdog would end the process during a later test.
_DISARM = "at_the_end.callback(faulthandler.cancel_dump_traceback_later)"
_ANNOUNCEMENT = re.compile(rf'^ *print\("{STAGE}\w+", file=sys\.stderr\)\n?', re.M)


def _tidied(source: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "test.py")).write_text(source, encoding="utf-8")
        Path(folder, "ruff.toml").write_text(RUFF_SETTINGS)
        # What is left, such as a TVMScript variable that nothing uses, is part of the case.
        for words in ("check --fix-only", "format", "check --add-noqa"):
            command = [sys.executable, "-m", "ruff", *words.split(), "--no-cache", file.name]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                raise NotExported(f"ruff could not tidy it: {done.stderr.strip()[-200:]}")
        return file.read_text("utf-8")


def function_source(finding: Finding, script: Script) -> str:
    """With the imports that it needs. Raises `NotExported`."""
    if finding.plugin:
        raise NotExported("it needs a plugin, which TVM's tests do not have; use --pytest")
    if is_checkers_report(finding.failure):
        raise NotExported("only a software device sees this fault; use --pytest")
    if finding.failure.message.startswith(RUNAWAY):
        raise NotExported("it must limit the memory of its process for good; use --pytest")
    kind = literal(kind_of(finding.trial.subject.target))
    needs_device = f"import pytest\nif not tvm.device({kind}, 0).exist:\n    pytest.skip({kind})"
    # TVM cannot say whether this is the other processor, so that one stays emulated.
    script = without_emulator(script, needs_device)[0] if hardware(finding) == "GPU" else script
    parts = [_ANNOUNCEMENT.sub("", x) for x in (script.preamble, script.module, script.body)]
    hoisted, parts = imports_apart(*parts)
    imports = "\n".join([script.imports, *hoisted])
    body = [comment(f"{title(finding)}."), *parts]
    if finding.kind == "hang":
        imports += "\nimport contextlib"
        body[1:] = [block("with contextlib.ExitStack() as at_the_end:", _DISARM, *body[1:])]
    function = block(f"def test_{behaviour(finding)}():", *body)
    return _tidied(f"{comment(f'For {file_for_test(finding)}')}\n{imports}\n\n\n{function}\n")
