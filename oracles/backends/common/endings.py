"""Whether a script failed for the reason that its finding states, going by what it printed.

Triage holds `repro.py` to this, and each exported test holds itself to it.
"""

from __future__ import annotations

import re

from oracles.catalogue.target_kinds import is_checkers_report, is_invalid_source
from oracles.outcome import KERNEL_DIED, RUNAWAY, WRONG_VALUES, Failure

# A script that is to crash or hang prints this before each stage, since it cannot say so later.
STAGE = "stage: "

# Further on, messages quote the program.
_MOST_WORDS = 10
_TYPED = re.compile(r"([A-Z]\w*)(?:$|: )(.*)")
_CHECK = re.compile(r"Check failed: (.*?)(?: is false| \([^()]* vs\. [^()]*\))(.*)")
_PRINTED_CODE = re.compile(r"# from tvm\.script|# Metadata|\bfn \(|\bdef @")
# These differ between releases, or between runs.
_VARYING = re.compile(
    r"[\w.]*(\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\})"  # what is in brackets
    r"|0x\.*|-?\b\d+\b|\w+\.\w[\w.]*"  # numbers, and dotted names
    r"|\w*(Type|StructInfo)\b|\b(type|struct[ _]info)\b"  # Relax has renamed its struct info
)


def ending(status: int | None, errors: str, script: str) -> str:
    """How a script ended, as tags and then its standard error. No status: it was still running."""
    *_, stage = ["start", *re.findall(r"^stage: (\w+)$", errors, re.M)]
    # A damaged heap may kill Python after it has printed the script's error. TVM then prints too.
    printed = errors.partition("!!!!!!! ")[0]
    frames = re.findall(r'^  File "(.*)", line \d+(?:, in (.*))?$', printed, re.M)
    files = [file for file, _ in frames if not re.search(r"/numpy/|/contextlib\.py$", file)]
    if not files:
        error = ""
    elif files[-1].endswith(script) and re.search(r"^AssertionError", printed, re.M):
        error = "[error] [in its own check]"
    else:
        error = f"[error] [raised in {frames[-1][1]}]"
    if status == 0:
        tags = "[passed]"
    elif status is None or re.search(r"^Timeout \(", errors, re.M):
        tags = f"[hang in {stage}] [never returns from {stage}]"
    elif status in (-2, -9, -15):
        tags = "[killed]"
    elif status < 0 or not error:
        tags = f"[crash in {stage}] [never returns from {stage}] {error}".rstrip()
    else:
        tags = error
    if status and re.search("MemoryError|bad_alloc|out of memory", errors):
        tags += f" [out of memory in {stage}]"
    return " ".join([tags, *errors.split()])


def _phrases(text: str) -> list[str]:
    """The first words of a message that stay the same from run to run."""
    text = _PRINTED_CODE.split(text)[0]
    while (shorter := _VARYING.sub("\0", text)) != text:
        text = shorter
    phrases, room = [], _MOST_WORDS
    for part in text.split("\0"):
        words = part.strip(" .,:;`'").split()[:room]
        if re.search(r"\w{3}", phrase := " ".join(words)):
            phrases.append(phrase)
            room -= len(words)
    return phrases


def _of_error(failure: Failure) -> list[str]:
    if is_invalid_source(failure):
        return _phrases(failure.message)
    if not (typed := _TYPED.fullmatch(failure.message)):
        # These words are ours, and a script says only the first of them.
        return _phrases(failure.message.partition(":")[0])[:1]
    name, text = typed.groups()
    check = _CHECK.match(text)
    words = (_phrases(check[2]) or [check[1]]) if check else _phrases(text)
    # Python's own errors have few words, and the same ones everywhere.
    functions = re.findall(r"^\S+\.py:(\w+)$", failure.place)
    return [name, *words, *(f"[raised in {function}]" for function in functions)]


def signs_of(failure: Failure) -> list[str]:
    """The texts that are all in the `ending` of a script that fails in this way."""
    if failure.message.startswith(KERNEL_DIED):
        return ["[error]", "[kernel died]"]
    if failure.is_host_access:
        return ["[error]", "[host access]"]
    if is_checkers_report(failure):
        return ["[error]", "[data race]" if failure.kind == "data-race" else "[overrun]"]
    if failure.message.startswith(RUNAWAY):
        return [f"[out of memory in {failure.stage}]"]
    if failure.kind == "crash":
        return [f"[crash in {failure.stage}]"]
    if failure.kind == "hang":
        # What a wild pointer leads to is chance: it may as well kill the process as loop.
        return [f"[never returns from {failure.stage}]"]
    if failure.kind not in WRONG_VALUES:
        return ["[error]", *_of_error(failure)]
    if "where a tensor is expected" in failure.message:
        return ["[error]", "AttributeError", "numpy"]
    return ["[in its own check]"]
