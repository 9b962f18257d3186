"""Learns what a plugin's pass looks for: its dataflow patterns, and the names in its code.

The pass is run once on a tiny program. All of the user's code that ran, or that this refers to, is
read. A wrong guess costs only time, since it decides nothing but what is drawn.
"""

from __future__ import annotations

import dis
import functools
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from generators.core import dtypes
from generators.core.interest import CONSTANT, EITHER, Interest, Sketch
from generators.graph.operator import OPERATORS
from generators.graph.program import Call, Param, Program
from oracles.backends.api import STOCK, FastPaths
from oracles.backends.common import plugin, versions
from oracles.backends.common.user_imports import is_users
from oracles.backends.fast import builds
from oracles.config import Config, Step

_TINY = Program(
    (Param("x0", (2, 2), "float32"),),
    (),
    (Call(("v0",), "add", ("x0", "x0")), Call(("v1",), "negative", ("v0",))),
    ("v1",),
)
_NAMES = {alias: name for name, op in OPERATORS.items() for alias in (*op.aliases, name)}
# Of each kind of thing that is kept, and of the items of one of the user's containers.
_MOST = 64
_MAX_DEPTH = 24
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")


_is_users = functools.cache(is_users)


def _operator(value: Any) -> str | None:
    name = str(value.name) if type(value).__name__ == "Op" else value
    return _NAMES.get(name.removeprefix("relax.")) if isinstance(name, str) else None


def _within(sketch: Sketch) -> Iterator[Sketch]:
    for operand in sketch.operands:
        yield operand
        yield from _within(operand)


class _Reader:
    def __init__(self, remote: _Reader | None = None) -> None:
        """`remote` reads the functions and patterns that are met in containers."""
        self._remote = remote or self
        self.operators: list[tuple[str, ...]] = []
        self.numbers: dict[float, None] = {}
        self.dtypes: dict[str, None] = {}
        self.found: list[Sketch] = []
        # Each is kept beside its key, so that nothing else can take its address.
        self._sketches: dict[int, tuple[Any, Sketch]] = {}
        self._seen: dict[int, Any] = {}

    def on_event(self, frame: FrameType, event: str, _: object) -> None:
        own = _is_users(frame.f_code.co_filename)
        if event == "call" and own:
            self.code(frame.f_code, {**frame.f_globals, **frame.f_locals}, 0)
            self.value(frame.f_locals.get("self"), 1)
        # Patterns are made as it runs, and handed to TVM.
        handed = event == "call" and frame.f_back and _is_users(frame.f_back.f_code.co_filename)
        if handed or (own and event == "return"):
            for value in list(frame.f_locals.values()):
                for each in value[:_MOST] if isinstance(value, list | tuple) else [value]:
                    self.pattern(each)

    def _is_new(self, value: Any) -> bool:
        new, self._seen[id(value)] = id(value) not in self._seen, value
        return new

    def code(self, code: CodeType, names: Mapping[str, Any], depth: int) -> None:
        if not is_users(code.co_filename) or not self._is_new(code):
            return
        last = None
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_CONST" and isinstance(step.argval, CodeType):
                self.code(step.argval, names, depth + 1)
            elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                self.value(last := step.argval, depth + 1)
            elif step.opname in _LOADS:
                self.value(last := names.get(step.argval), depth + 1)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(last, ModuleType):
                own = is_users(getattr(last, "__file__", None) or "<none>")
                self.value(last := vars(last).get(step.argval) if own else None, depth + 1)

    def value(self, value: Any, depth: int) -> None:
        if depth > _MAX_DEPTH or self.pattern(value):
            return
        if name := _operator(value):
            self.operators.append((name,))
        elif isinstance(value, str):
            self.dtypes |= dict.fromkeys({value} & set(dtypes.ALL))
        elif type(value) in (int, float):
            self.numbers |= dict.fromkeys([value] * (abs(value) < 1e4 and math.isfinite(value)))
        elif isinstance(value, list | tuple | set | frozenset | dict):
            self._items(value, depth)
        elif isinstance(value, FunctionType):
            names = dict(value.__globals__)
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with suppress(ValueError):
                    names[name] = cell.cell_contents
            self.code(value.__code__, names, depth)
        elif isinstance(value, MethodType | staticmethod | classmethod):
            self.value(value.__func__, depth + 1)
        elif isinstance(value, functools.partial):
            for part in (value.func, *value.args, *value.keywords.values()):
                self.value(part, depth + 1)
        elif value is not None and self._is_new(value):
            self._members(value, depth)

    def _items(self, container: Any, depth: int) -> None:
        items = list(islice(container, _MOST))
        names = [name for name in map(_operator, items) if name]
        if names:
            self.operators.append(
                tuple(sorted(names) if isinstance(container, set | frozenset) else names)
            )
        if self._is_new(container):
            items += islice(container.values(), _MOST) if isinstance(container, dict) else []
            for item in items:
                is_listed = callable(item) or type(item).__name__.endswith("Pattern")
                if not _operator(item) or isinstance(container, dict):
                    (self._remote if is_listed else self).value(item, depth + 1)

    def _members(self, value: Any, depth: int) -> None:
        """Of one of the user's classes, or of an instance."""
        classes = (value if isinstance(value, type) else type(value)).__mro__
        files = (getattr(sys.modules.get(each.__module__), "__file__", None) for each in classes)
        if own := [
            each for each, file in zip(classes, files, strict=True) if file and is_users(file)
        ]:
            for holder in (value, *own):
                for name, member in list(getattr(holder, "__dict__", {}).items()):
                    if name not in ("__firstlineno__", "__static_attributes__"):
                        self.value(member, depth + 1)

    def pattern(self, value: Any) -> bool:
        """Keeps it, if it is a pattern or a rewriter."""
        kind = type(value)
        if not str(kind.__module__).startswith("tvm"):
            return False
        if kind.__name__.endswith("Rewriter") or kind.__name__ in ("FusionPattern", "PatternSeq"):
            parts = [getattr(value, name, None) for name in ("pattern", "lhs", "rhs")]
            for part in (*parts, *getattr(value, "patterns", ())):
                self.pattern(part)
        elif kind.__name__.endswith("Pattern"):
            # An object is met in its constructor too, before it holds anything.
            if versions.address(value):
                self.found.append(self._sketch(value))
        else:
            return False
        return True

    def _sketch(self, pattern: Any) -> Sketch:
        if (key := versions.address(pattern)) not in self._sketches:
            self._sketches[key] = pattern, self._converted(pattern)
        return self._sketches[key][1]

    def _converted(self, pattern: Any) -> Sketch:
        match type(pattern).__name__.removesuffix("Pattern"):
            case "Call":
                args = (a for arg in pattern.args or () for a in getattr(arg, "fields", [arg]))
                operands, names = tuple(map(self._sketch, args)), self._callees(pattern.op)
                options = tuple(Sketch(name, operands) for name in names)
                return options[0] if len(options) == 1 else Sketch(EITHER, options)
            case "Or" | "Alt":
                return Sketch(EITHER, (self._sketch(pattern.left), self._sketch(pattern.right)))
            case "And":
                sides = self._sketch(pattern.left), self._sketch(pattern.right)
                return max(sides, key=lambda side: (len(side.operands), side.kind == CONSTANT))
            case "Constant":
                return Sketch(CONSTANT)
            case "TupleGetItem":
                return self._sketch(pattern.tuple)
        # It only constrains the type or the attributes of another.
        return self._sketch(pattern.pattern) if hasattr(pattern, "pattern") else Sketch()

    def _callees(self, pattern: Any) -> list[str]:
        if name := _operator(getattr(pattern, "expr", None)):
            return [name]
        parts = (getattr(pattern, part, None) for part in ("left", "right", "pattern"))
        return [name for part in parts if part is not None for name in self._callees(part)]

    def interest(self) -> Interest:
        inner = {part for sketch in self.found for part in _within(sketch)}
        roots = [
            one
            for one in dict.fromkeys(self.found)
            if one not in inner and any(x.kind in OPERATORS for x in (one, *_within(one)))
        ]
        kept = (roots, self.operators, self.numbers, self.dtypes)
        own = Interest(*(tuple(islice(each, _MOST)) for each in kept))  # type: ignore[arg-type]
        return own if self._remote is self else replace(own, remote=self._remote.interest() or None)


def path_through(name: str, ir: str, program: Program, paths: FastPaths) -> frozenset[int]:
    """Where the pass goes in the user's code: each instruction, with the calls that led to it."""
    visited: set[int] = set()
    contexts: dict[FrameType, int] = {}

    def on_step(frame: FrameType, event: str, _: object) -> Any:
        if event == "opcode":
            visited.add(contexts[frame] + frame.f_lasti)
        return on_step

    def on_call(frame: FrameType, _event: str, _: object) -> Any:
        if not _is_users(frame.f_code.co_filename):
            return None
        # A visitor's way down the program, which leads through TVM, says nothing.
        caller = frame.f_back
        outer = contexts[caller] + caller.f_lasti if caller and caller in contexts else 0
        contexts[frame] = hash((outer, frame.f_code.co_firstlineno, len(frame.f_code.co_code)))
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return on_step

    with suppress(Exception):
        module = builds.strategy_for(program, {}, paths, ir).module().clone()
        made = plugin.PASSES[name]()
        # Python 3.12 gives opcodes only if some frame has asked before tracing starts.
        sys._getframe().f_trace_opcodes = True
        sys.settrace(on_call)
        made(module)
    sys.settrace(None)
    return frozenset(visited)


def interest_of(name: str, ir: str) -> Interest:
    reader = _Reader(_Reader())

    def on_event(frame: FrameType, event: str, argument: object) -> None:
        with suppress(Exception):
            reader.on_event(frame, event, argument)

    with suppress(Exception):
        reader.value(plugin.PASSES[name], 0)
    # If the pass fails, the campaign finds that out.
    with suppress(Exception):
        sys.setprofile(on_event)
        builds.build(_TINY, {}, STOCK, "effects", Config(ir, passes=(Step(name),)))
    sys.setprofile(None)
    return reader.interest()
