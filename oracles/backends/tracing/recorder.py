"""Writes down the Python code, passes and operator hooks that a run goes through.

It changes the process for good, so each trace needs a process of its own.
"""

from __future__ import annotations

import builtins
import ctypes
import inspect
import json
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FrameType
from typing import Any, TypeAlias

import tvm

from oracles.backends.common import errors, versions
from oracles.backends.common.user_imports import is_users
from oracles.backends.tracing import native
from oracles.backends.tracing.meaning import Meanings
from oracles.backends.tracing.paths import in_repository
from oracles.backends.tracing.throws import Throws

# What lowers, imports or rewrites particular programs. The rest of TVM's Python only binds C++.
_TRACED = re.compile(
    r"python/tvm/(topi|(s_tir/)?dlight|rela[xy]/(frontend|op|transform)|relax/backend)/"
    r"(?!(.*/)?(transform/)?(tag|base|pipeline|_ffi_api)\.py)"
)
_BINDINGS = re.compile(r"(transform/transform|topi/utils)\.py$")
# Every schedule for a GPU applies some of these.
_PRIMITIVES = ("bind", "split", "fuse", "rfactor", "compute_at", "reverse_compute_at", "tensorize")
_HOOKS = ["FInferType", "FInferStructInfo", "FRelaxInferLayout"]
_HOOKS += ["FInferMixedPrecision"] * versions.PASSES_DTYPES_TO_PYTHON
_ON_LOOPS = re.compile(r"(s_)?tirx?\.")
_FATAL = (signal.SIGSEGV, signal.SIGFPE, signal.SIGBUS, signal.SIGILL, signal.SIGABRT)
# A compiler's complaint names folders of this machine, and reports are posted in public.
_FOLDER = re.compile(r"(?<![^\s\"'])(-I)?/(?:[\w.+-]+/)+")
_MOST_FRAMES = 64
_MOST_CHARACTERS = 12_000
# A file, a line, a function and the line's text.
_Frame: TypeAlias = tuple[str, int, str, str | None]


def _if_users(path: str) -> str:
    """A traceback has frames of C++ too."""
    return path if path.startswith("/") and path.endswith(".py") and is_users(path) else ""


@cache
def _file_of(path: str) -> str:
    """Empty unless it is traced."""
    file = in_repository(path)
    if _TRACED.match(file) and not _BINDINGS.search(file):
        return file
    return _if_users(path)


def _qualified(code: CodeType) -> str:
    """A lambda or a comprehension counts as the function that it stands in."""
    name = getattr(code, "co_qualname", code.co_name)
    return ".".join(part for part in name.split(".") if not part.startswith("<"))


def _name_in_traceback(code: CodeType) -> str:
    """An error that has crossed C++ comes back with made-up code, which has only a plain name."""
    return _qualified(code) or code.co_name * (not code.co_name.startswith("<"))


def _is_named_by(caller: CodeType, code: CodeType) -> bool:
    name = code.co_name
    names = (*caller.co_names, *caller.co_freevars, *caller.co_varnames, *caller.co_cellvars)
    if name == "<lambda>" and all("/frontend/" in x.co_filename for x in (caller, code)):
        # One that its caller did not make has come from the importer's table of converters.
        return code in caller.co_consts
    return name.startswith(("<", "__")) or name in names


def _native_name(signature: str) -> str:
    """A C++ function's, without its types."""
    text = signature.replace("{anonymous}::", "").replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return text.partition("(")[0].rpartition(" ")[2].strip("*&")


def _theirs(stack: Iterable[tuple[FrameType, int]]) -> Iterator[_Frame]:
    for frame, line in stack:
        path, code = frame.f_code.co_filename, frame.f_code
        if file := in_repository(path) or _if_users(path):
            in_python = file.endswith(".py")
            name = _name_in_traceback(code) if in_python else _native_name(code.co_name)
            yield file, line, name, traceback.FrameSummary(path, line, "").line


def _frames(error: BaseException) -> Iterator[_Frame]:
    yield from _theirs(traceback.walk_tb(error.__traceback__))
    # Before 0.20, only the message says where.
    for path, line in re.findall(r'^\s+File "([^"]+\.(?:cc|h))", line (\d+)', str(error), re.M):
        if file := in_repository(path):
            yield file, int(line), "", ""


class Recorder:
    def __init__(self, path: str, left_out: str, interpreting: bool) -> None:
        self._file, self._left_out = os.open(path, os.O_WRONLY | os.O_APPEND), left_out
        self._meanings = Meanings() if interpreting else None
        self._throws = Throws()
        self._numbers: dict[CodeType, int] = {}
        self._written: set[tuple[Any, ...]] = set()
        # Each with the module that it was given.
        self._passes: list[tuple[str, Any]] = []

    def _write(self, *event: Any) -> None:
        os.write(self._file, f"{json.dumps(event)}\n".encode())

    def _once(self, *event: Any) -> None:
        if event not in self._written:
            self._written.add(event)
            self._write(*event)

    @property
    def _pass(self) -> str:
        return self._passes[-1][0] if self._passes else ""

    # Python.

    def _on_line(self, frame: FrameType, event: str, _value: Any) -> Any:
        if event == "line":
            self._once("line", self._numbers[frame.f_code], frame.f_lineno)
        return self._on_line

    def _nearest(self, frame: FrameType | None) -> int | None:
        above = (self._numbers.get(each.f_code) for each, _ in traceback.walk_stack(frame))
        return next((number for number in above if number is not None), None)

    def _on_call(self, frame: FrameType, _event: str, _value: Any) -> Any:
        code = frame.f_code
        # TVMScript's parser alone makes millions of calls.
        if not _file_of(code.co_filename) and code.co_name not in _PRIMITIVES:
            return None
        back = frame.f_back
        parent = self._numbers.get(back.f_code) if back else None
        if code.co_name in _PRIMITIVES and code.co_filename.endswith("/schedule/schedule.py"):
            self._once("schedules", self._nearest(back))
        # The body of a class is no function.
        if not (back and code.co_flags & inspect.CO_OPTIMIZED and _file_of(code.co_filename)):
            return None
        is_handler = not _is_named_by(back.f_code, code)
        if code not in self._numbers:
            caller = self._nearest(back)
            strings = (x for x in code.co_consts if isinstance(x, str) and x.isidentifier())
            words = [*code.co_names, *code.co_varnames, *strings]
            file, self._numbers[code] = _file_of(code.co_filename), len(self._numbers)
            self._write("function", file, _qualified(code), caller, is_handler, words)
        if is_handler and parent is not None:
            self._once("dispatches", parent)
        self._once("within", self._numbers[code], self._pass)
        return self._on_line

    # Passes.

    def _show(self, label: str, module: Any) -> None:
        if ("module", label) not in self._written:
            self._written.add(("module", label))
            # A module that a pass has spoiled may not print.
            with suppress(Exception):
                text = str(module.script())
                if len(text) <= _MOST_CHARACTERS:
                    self._write("module", label, text)

    def should_run(self, info: Any) -> bool:
        return str(info.name) != self._left_out

    def before(self, module: Any, info: Any) -> None:
        self._passes.append((name := str(info.name), module.clone()))
        self._write("pass", name)
        if not self._left_out:
            self._show("kernels" if _ON_LOOPS.match(name) else "graph", module)

    def after(self, module: Any, info: Any) -> None:
        name, before = "", None
        while self._passes and name != str(info.name):
            name, before = self._passes.pop()
        same = self._left_out or before is None or versions.is_unchanged(before, module)
        self._write("passed", name, not same)
        if self._meanings and not same and _ON_LOOPS.match(name):
            # The interpreter would be ten times as slow under the tracer.
            sys.settrace(None)
            kept = self._meanings.are_kept(before, module)
            sys.settrace(self._on_call)
            if kept is not None:
                self._write("kept" if kept else "spoiled", name)
            if kept is False:
                self._show("spoiled", module)
                self._meanings = None

    def watch_passes(self) -> None:
        methods = {
            "should_run": lambda _self, _module, info: self.should_run(info),
            "run_before_pass": lambda _self, module, info: self.before(module, info),
            "run_after_pass": lambda _self, module, info: self.after(module, info),
        }
        watcher = tvm.instrument.pass_instrument(type("Watcher", (), methods))()
        context, usual = tvm.transform.PassContext, tvm.transform.PassContext.__init__

        # A context does not inherit the instruments of the one around it.
        def with_watcher(made: Any, *args: Any, **keywords: Any) -> None:
            keywords["instruments"] = list({watcher, *(keywords.get("instruments") or ())})
            usual(made, *args, **keywords)

        context.__init__ = with_watcher
        context.current().override_instruments([watcher])

    # Hooks.

    def _through(self, operator: str, name: str, hook: Callable[..., Any], *args: Any) -> Any:
        self._write("hook", operator, name, self._pass)
        result = hook(*args)
        self._write("unhook")
        return result

    def watch_hooks(self) -> None:
        for operator in (x for x in map(str, tvm.ir.Op.list_op_names()) if x.startswith("relax.")):
            for name in _HOOKS:
                if (hook := hook_of(operator, name)) is not None and native.code_of(hook):
                    watched = partial(self._through, operator, name, hook)
                    tvm.ir.register_op_attr(operator, name, watched, level=1 << 20)

    # Failures.

    def _on_error(self, error: BaseException) -> None:
        frames = list(_frames(error))
        lines = ["Traceback (most recent call last):"]
        for file, line, name, source in frames:
            lines.append(f'  File "{file}", line {line}{f", in {name}" * bool(name)}')
            lines += [f"    {source}"] * bool(source)
        message = _FOLDER.sub(r"\1", f"{type(error).__name__}: {error}")
        lines += [*errors.diagnostics, message.strip().rstrip(":")]
        places = [(file, name) for file, _, name, _ in frames]
        self._write("error", "\n".join(lines)[-_MOST_CHARACTERS:], places)
        if places and not places[-1][0].endswith(".py"):
            self._write("thrown", self._throws.stack[:_MOST_FRAMES])
        if self._passes:
            self._show("failing", self._passes[-1][1])

    def _on_signal(self, number: int) -> None:
        """On its return the fault recurs, and ends the process."""
        self._libc.signal(number, None)
        count = self._libc.backtrace(stack := (ctypes.c_void_p * _MOST_FRAMES)(), _MOST_FRAMES)
        self._write("signal", [address or 0 for address in stack[:count]])
        frames = [(x[0], x[2]) for x in _theirs(traceback.walk_stack(sys._getframe()))]
        self._write("error", "", frames[::-1])

    def watch_failures(self) -> None:
        errors.observers.append(self._on_error)
        self._libc = ctypes.CDLL(None)
        if hasattr(self._libc, "backtrace"):
            # Its first call loads a library, which a handler must not do.
            self._libc.backtrace((ctypes.c_void_p * 1)(), 1)
            self._throws.watch()
            self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._on_signal)
            for number in _FATAL:
                self._libc.signal(int(number), self._handler)

    def watch_python(self) -> None:
        usual = builtins.__import__

        # TVM imports its tensor intrinsics late, which takes seconds even untraced.
        def untraced(*args: Any, **keywords: Any) -> Any:
            tracer = sys.gettrace()
            sys.settrace(None)
            try:
                return usual(*args, **keywords)
            finally:
                sys.settrace(tracer)

        builtins.__import__ = untraced
        sys.settrace(self._on_call)


def hook_of(operator: str, name: str) -> Any:
    # A release that lacks the hook for every operator raises.
    with suppress(Exception):
        return tvm.ir.Op.get(operator).get_attr(name)
    return None
