"""Reads an exception: whose fault it is, what it says, and where in TVM it was raised."""

from __future__ import annotations

import errno
import os
import re
import traceback
from collections.abc import Callable
from pathlib import Path

from oracles.backends.common.refusals import is_refusal, refuses_step
from oracles.backends.devices.faults import device_failure
from oracles.catalogue import ROUND_TRIPS
from oracles.outcome import (
    INVALID,
    REFUSAL,
    RUN_CHANGED,
    WRONG_ADJOINT,
    WRONG_TUPLE,
    Failed,
    Failure,
    Unsupported,
)

SCRIPT_NAME = "<script>"
_OUR_FOLDERS = tuple(f"{Path(__file__).parents[3] / name}/" for name in ("oracles", "generators"))

# Before 0.20 the native backtrace is part of the message, outermost frame first.
_TRACE_LINE = re.compile(r"^(Traceback \(most|\s+\d+: |\s+at |\s+File \"|\s+\[bt\]|Stack trace)")
_TRACE_FILE = re.compile(r'^\s+File "([^"]+\.(?:cc|h))", line', re.M)
_TRACE_FUNCTION = re.compile(r"^\s+[0-2]: (?:\S+ )?tvm::(rela[xy]::[\w:]+)\(", re.M)
_NATIVE = (".cc", ".h")
# What the machine has run out of is told by its words, since a linker's error is only text.
_EXHAUSTED = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)
_OF_THE_MACHINE = re.compile("|".join(map(os.strerror, _EXHAUSTED)))
# Code that every operator's lowering goes through: an error here says little without its caller.
_SHARED_CODE = re.compile(r"(^|/)(tirx?|te|ir|arith|ffi|tvm_ffi|_ffi|cython|runtime|script|node)/")
_LOWERING = re.compile(r"/topi/|/relax/transform/|/dlight/|/backend/dispatch")
# How the assertions start with which a recipe judges TVM.
_COMPLAINTS = (RUN_CHANGED, WRONG_TUPLE, WRONG_ADJOINT)
# TVM's functions that read a module from TVMScript and from JSON.
_READERS = ("parse", "load_json")
# Where a call of a schedule primitive enters TVM.
_PRIMITIVES = ("/schedule/schedule.py", "/schedule/_type_checker.py")


# Relay reports a type error to a renderer, and then raises an exception that does not say it.
diagnostics: list[str] = []
# Each is shown every error, with its whole traceback.
observers: list[Callable[[BaseException], None]] = []


def message_of(error: BaseException) -> str:
    if diagnostics and "error diagnostics were emitted" in str(error):
        return f"DiagnosticError: {' '.join(diagnostics[0].split())}"[:400]
    lines = str(error).strip().splitlines()
    last_trace = max((i for i, line in enumerate(lines) if _TRACE_LINE.match(line)), default=-1)
    text = " ".join(line.strip() for line in lines[last_trace + 1 :] or lines[:1])
    text = re.sub(r"^(\w*Error: )+|\[\d\d:\d\d:\d\d\] \S+:\d+: ", "", text)
    text = re.sub(r"0x[0-9a-f]{6,}", "0x...", text)
    return f"{type(error).__name__}: {text}"[:400].rstrip(": ")


def _short(path: str) -> str:
    """Without the part that depends on where TVM was built or installed."""
    match = re.match(r".*(?:^|/)(?:src|tvm)/(.+)", path)
    return match[1] if match else "/".join(path.split("/")[-2:])


def _name(frame: traceback.FrameSummary) -> str:
    if frame.filename.endswith(_NATIVE):
        return _short(frame.filename)
    # A C++ function's name comes with its parameters.
    return f"{_short(frame.filename)}:{frame.name.partition('(')[0]}"


def _place(error: BaseException, frames: list[traceback.FrameSummary]) -> str:
    named = _TRACE_FILE.findall(str(error))
    inner = _short(named[-1]) if named else _name(frames[-1]) if frames else ""
    if _SHARED_CODE.search(inner):
        callers = [frame for frame in frames if _LOWERING.search(frame.filename)]
        if callers:
            return f"{inner} in {_name(callers[-1])}"
        # A failed cast or index is raised in a header, for whichever function made it.
        if inner.endswith(".h") and (functions := _TRACE_FUNCTION.findall(str(error))):
            return f"{inner} in {functions[-1]}"
    return inner


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return frame.filename == SCRIPT_NAME or frame.filename.startswith(_OUR_FOLDERS)


def failure_of(error: Exception, stage: str, culprit: str) -> Failure:
    if isinstance(error, Failed):
        return error.failure
    for observer in observers:
        observer(error)
    if isinstance(error, Unsupported):
        return Failure(REFUSAL, str(error), stage)
    if isinstance(error, AssertionError) and str(error).startswith(_COMPLAINTS):
        return Failure("wrong-result", str(error), stage)
    if stage == "run" and isinstance(error, AttributeError) and error.name == "numpy":
        # The function's type said that this result is a tensor.
        message = f"a result is of the type {type(error.obj).__name__} where a tensor is expected"
        return Failure("wrong-result", message, stage)
    if complaint := device_failure(error, stage):
        return complaint
    frames = list(traceback.extract_tb(error.__traceback__))
    theirs = [frame for frame in frames if not _is_ours(frame)]
    message, place = message_of(error), _place(error, theirs)
    if _is_ours(frames[-1]) or stage == "construct" or _OF_THE_MACHINE.search(str(error)):
        kind = INVALID
    elif isinstance(error, NotImplementedError) or is_refusal(message, place):
        # TVM may decline to write a module, but not to read what it has written.
        reads_back = culprit in ROUND_TRIPS and theirs[0].name in _READERS
        kind = "internal-error" if reads_back else REFUSAL
    elif theirs[0].filename.endswith(_PRIMITIVES) and refuses_step(message, place):
        kind = REFUSAL
    else:
        kind = "internal-error"
    shown = frames if kind == INVALID else theirs
    trace = [f"{_short(f.filename)}:{f.lineno} in {f.name[:100]}" for f in shown[-8:]]
    detail = "\n".join([*trace, message])
    return Failure(kind, message, stage, culprit, place, detail)
