"""A finding as a pytest file that needs only TVM, NumPy and pytest."""

from __future__ import annotations

import ast
import io
import re
import tokenize

from fuzzer.finding import Finding
from fuzzer.terminal import one_line, printable
from fuzzer.writeup import comment, heading
from generators.operator import literal
from oracles.outcome import Script

# A file without this first line is the user's, and is never replaced.
STAMP = (
    "# Written by `python -m fuzzer export`, which may replace this file while this line is here."
)

_SHOULD = {
    "wrong-result": "gives_the_right_values",
    "edge-value": "gives_the_right_values_on_extreme_inputs",
    "data-race": "has_no_data_race",
    "crash": "does_not_crash",
    "hang": "does_not_hang",
    "invalid-ir": "keeps_the_ir_well_formed",
    "internal-error": "raises_no_internal_error",
}
_FLAKY_PROCESSES = 20
_IMPORTS = "import functools\nimport subprocess\nimport sys\n\nimport pytest"
_ISOLATION = '''\
TIMEOUT_SECONDS = 120


def in_own_process(test):
    """A crash or a hang of TVM then fails this test, and the other tests still run."""

    @functools.wraps(test)
    def run():
        command = [sys.executable, "-X", "faulthandler", __file__]
{check}

    return run'''
_CHECK = """\
done = subprocess.run(command, stderr=subprocess.PIPE, timeout=TIMEOUT_SECONDS)
if done.returncode:
    errors = done.stderr.decode(errors="replace")
    pytest.fail(f"exit status {done.returncode}\\n{errors}", pytrace=False)"""
_UNCHECKED = "this is a finding's stored script, not checked: read it, then remove this mark"


class NotExported(Exception):
    """The message says why."""


def behaviour(finding: Finding) -> str:
    """A name for what should happen, such as `adjust_matmul_order_gives_the_right_values`."""
    blame = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", finding.blame).lower()
    words = re.findall("[a-z0-9]+", blame)[:8]
    return "_".join([*words, _SHOULD[finding.kind]])


def file_name(finding: Finding) -> str:
    return f"test_{finding.id.replace('-', '_')}.py"


def _indented(source: str, depth: int = 1) -> str:
    """The later lines of a string stay as they are."""
    inside: set[int] = set()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        inside.update(range(token.start[0], token.end[0]))
    lines = enumerate(source.split("\n"))
    return "\n".join("    " * depth * bool(x and n not in inside) + x for n, x in lines)


def _isolation(finding: Finding) -> str:
    check = _CHECK
    if (
        finding.failed_runs[0] < finding.failed_runs[1]
        and "for _ in range" not in finding.script.body
    ):
        loop = f"# It does not fail every time.\nfor _ in range({_FLAKY_PROCESSES}):"
        check = f"{loop}\n{_indented(check)}"
    return _ISOLATION.format(check=_indented(check, 2))


def _marks(finding: Finding, xfail: bool, checked: bool) -> list[str]:
    marks = [] if checked else [f"@pytest.mark.skip(reason={literal(_UNCHECKED)})"]
    if xfail and finding.status != "fixed":
        reason = literal(one_line(finding.link or finding.id))
        marks.append(f"@pytest.mark.xfail(strict=True, reason={reason})")
    return [*marks, "@in_own_process"]


def _plugin(path: str) -> tuple[str, str]:
    """Lines for the top of the file, and for the test."""
    return (
        f"PLUGIN = pathlib.Path(__file__).parent.joinpath({literal(path)}).resolve(strict=True)",
        'sys.path.append(str(PLUGIN.parent))\nPASSES = runpy.run_path(str(PLUGIN)).get("PASSES")',
    )


def pytest_source(finding: Finding, script: Script, plugin: str, xfail: bool, checked: bool) -> str:
    """`plugin` is relative to the file. Unless `checked`, none of `script` runs until it is read.

    Raises `NotExported`.
    """
    name, imports = f"test_{behaviour(finding)}", _IMPORTS
    located, loaded = _plugin(plugin) if plugin else ("", "")
    if plugin:
        imports = imports.replace(
            "import subprocess", "import pathlib\nimport runpy\nimport subprocess"
        )
    # The preamble may set alarms and the environment, which must not reach pytest's own process.
    inside = [
        "" if checked else script.imports,
        loaded,
        script.preamble,
        script.module,
        script.body,
    ]
    link = [finding.link] if finding.link else []
    try:
        body = _indented(printable(re.sub(r"\n\n\n", "\n\n", "\n\n".join(filter(None, inside)))))
        test = "\n".join([*_marks(finding, xfail, checked), f"def {name}():", body])
        if len(ast.parse(test).body) != 1:
            raise NotExported("its script does not stay inside the test")
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError) as error:
        raise NotExported(f"its script is not Python: {error}") from None
    head = [STAMP + "\n#\n" + comment(*heading(finding), *link), imports]
    parts = [
        "\n\n".join(filter(None, [*head, script.imports if checked else "", located])),
        _isolation(finding),
        test,
        f'if __name__ == "__main__":\n    {name}.__wrapped__()\n',
    ]
    return "\n\n\n".join(parts).replace("\n\n\nTIMEOUT_SECONDS", "\n\nTIMEOUT_SECONDS", 1)
