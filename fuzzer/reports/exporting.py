"""A finding as a pytest file that needs only TVM, NumPy and pytest."""

from __future__ import annotations

import ast
import inspect
import io
import re
import symtable
import tokenize
from collections.abc import Iterator

from fuzzer.text import one_line, printable
from fuzzer.triage.finding import Finding
from fuzzer.triage.scripts import comment, heading
from generators.core.source import literal
from oracles.backends.common.endings import ending, signs_of
from oracles.outcome import NOT_EVERY_TIME, Script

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
_IMPORTS = (
    "import functools\nimport pathlib\nimport re\nimport subprocess\nimport sys\n\nimport pytest"
)
_SETTINGS = """\
TIMEOUT_SECONDS = 120
# What tells this bug from any other failure.
SIGNS = {signs}"""
_LOAD_PLUGIN = """\
sys.path.insert(0, str(PLUGIN.parent))
PASSES = runpy.run_path(str(PLUGIN)).get("PASSES")"""
_ISOLATION = '''\
class ThisBug(Exception):
    """The test failed as it did when the bug was found."""


{ending}

def in_own_process(test):
    """A crash or a hang of TVM then fails this test, and the other tests still run."""

    @functools.wraps(test)
    def run():
        command = [sys.executable, "-X", "faulthandler", "-X", "utf8", __file__]
{check}

    return run'''
_CHECK = """\
done = subprocess.run(command, stderr=subprocess.PIPE, timeout=TIMEOUT_SECONDS)
if done.returncode:
    errors = done.stderr.decode(errors="replace")
    if lack := re.search(r"^\\S.*?\\[(no device|device lacks)\\] (.*)", errors, re.M):
        pytest.skip(f"{lack[1]}: {lack[2]}")
    seen = ending(done.returncode, errors, pathlib.Path(__file__).name)
    report = f"exit status {done.returncode}\\n{errors}"
    if all(sign in seen for sign in SIGNS):
        raise ThisBug(report)
    pytest.fail(f"not this test's bug, whose signs are {SIGNS}: {report}", pytrace=False)"""
_IMPORT = re.compile(r"^(?:import \S+.*|from \S+ import [^(\n]+)$\n?", re.M)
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
    if finding.is_flaky and not finding.script.repeats:
        loop = f"{NOT_EVERY_TIME}\nfor _ in range({_FLAKY_PROCESSES}):"
        check = f"{loop}\n{_indented(check)}"
    return _ISOLATION.format(ending=inspect.getsource(ending), check=_indented(check, 2))


def _marks(finding: Finding, xfail: bool, checked: bool) -> list[str]:
    marks = [] if checked else [f"@pytest.mark.skip(reason={literal(_UNCHECKED)})"]
    if xfail and finding.status != "fixed":
        reason = literal(one_line(finding.link or finding.id))
        marks.append(f"@pytest.mark.xfail(strict=True, raises=ThisBug, reason={reason})")
    return [*marks, "@in_own_process"]


def block(head: str, *parts: str) -> str:
    """One statement, with `parts` inside it. Raises `NotExported` if they break out."""
    inside = re.sub("\n{3,}", "\n\n", "\n\n".join(filter(None, parts)))
    try:
        text = f"{head}\n{_indented(printable(inside))}"
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError) as error:
        raise NotExported(f"its script is not Python: {error}") from None
    if len(statements) != 1 or getattr(statements[0], "orelse", None):
        raise NotExported("its script does not stay inside the test")
    return text


def imports_apart(*parts: str) -> tuple[list[str], list[str]]:
    """Their plain imports, and each without those. In a function one would hide a global name."""
    imports = [line.strip() for part in parts for line in _IMPORT.findall(part)]
    return imports, [_IMPORT.sub("", part).strip("\n") for part in parts]


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (x.get_name() for x in scope.get_symbols() if x.is_global() and x.is_referenced())
    for inner in scope.get_children():
        yield from _globals_in(inner)


def _sharing(test: str, process: str) -> str:
    """A statement that lets a script's helpers see what its body sets. Raises `NotExported`."""
    try:
        *_, function = symtable.symtable(test, "test", "exec").get_children()
        read = set(_globals_in(symtable.symtable(process, "test", "exec")))
    except SyntaxError as error:
        raise NotExported(f"its script is not Python: {error}") from None
    shared = sorted(read & {x.get_name() for x in function.get_symbols() if x.is_local()})
    return f"global {', '.join(shared)}" if shared else ""


def pytest_source(finding: Finding, script: Script, plugin: str, xfail: bool, checked: bool) -> str:
    """`plugin` is relative to the file. Unless `checked`, none of `script` runs until it is read.

    Raises `NotExported`.
    """
    name, imports, loading = f"test_{behaviour(finding)}", _IMPORTS, ""
    settings = _SETTINGS.format(signs=literal(signs_of(finding.failure)))
    if plugin:
        imports = imports.replace("import sub", "import runpy\nimport sub")
        # A plugin that has moved must not pass for an expected failure.
        path = f"pathlib.Path(__file__).parent.joinpath({literal(plugin)})"
        settings, loading = f"PLUGIN = {path}.resolve(strict=True)\n{settings}", _LOAD_PLUGIN
    head = f"{STAMP}\n#\n{comment(*heading(finding), *filter(None, [finding.link]))}"
    signature = "\n".join([*_marks(finding, xfail, checked), f"def {name}():"])
    hoisted, inside = imports_apart(script.module, script.body)
    inside = inside if any(inside) else hoisted
    # What sets alarms, devices or lowerings must not reach pytest's own process.
    process = block(
        '# The process of the test.\nif __name__ == "__main__":',
        script.imports * (not checked),
        loading,
        script.preamble,
        "\n".join(hoisted),
        f"{name}.__wrapped__()",
    )
    parts = [
        "\n\n".join(filter(None, [head, imports, script.imports * checked, settings])),
        _isolation(finding),
        block(signature, _sharing(block(signature, *inside), process), *inside),
        process,
    ]
    return "\n\n\n".join(parts) + "\n"
