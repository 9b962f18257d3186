"""What TVM did in one run. The sandbox writes it as it goes, so a crash loses none of it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Place:
    # As in TVM's repository. A plugin's is absolute.
    file: str
    function: str = ""

    @property
    def is_users(self) -> bool:
        return self.file.startswith("/")


@dataclass(eq=False)
class Function:
    """A Python function of TVM or of a plugin that ran."""

    place: Place
    # The nearest traced function that it first ran under.
    caller: Function | None
    # It was looked up, as a lowering or a converter is, and not called by its name.
    is_handler: bool
    # The names and strings in its code.
    words: frozenset[str]
    lines: set[int] = field(default_factory=set)
    # The passes that it ran in. An empty name stands for none.
    passes: set[str] = field(default_factory=set)
    # It calls a handler.
    dispatches: bool = False
    # It applies schedule primitives.
    schedules: bool = False


@dataclass(frozen=True)
class Hook:
    """A function that an operator registers, such as `FRelaxInferLayout`."""

    operator: str
    name: str
    # The pass that called it.
    within: str


@dataclass
class Trace:
    functions: list[Function] = field(default_factory=list)
    # In order, each once.
    changed: list[str] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    # The passes that were seen to keep every kernel's meaning, and the first that did not.
    kept: list[str] = field(default_factory=list)
    spoiled: list[str] = field(default_factory=list)
    # What was under way when it failed, the innermost last.
    open_passes: list[str] = field(default_factory=list)
    open_hooks: list[Hook] = field(default_factory=list)
    frames: list[Place] = field(default_factory=list)
    # The native stack at a fatal signal, the innermost first.
    addresses: list[int] = field(default_factory=list)
    # The same where C++ threw the error.
    thrown: list[int] = field(default_factory=list)
    # The whole traceback, without the fuzzer's frames.
    error: str = ""
    # The module as it entered the first pass ("graph"), the first pass on loops ("kernels"), and
    # the pass that raised ("failing"); and as it left the one that changed its meaning ("spoiled").
    modules: dict[str, str] = field(default_factory=dict)

    def has_other_kernels_than(self, other: Trace) -> bool:
        """False where those of either were not recorded."""
        ours, theirs = self.modules.get("kernels"), other.modules.get("kernels")
        return bool(ours and theirs and ours != theirs)

    def _take(self, event: str, *data: Any) -> None:
        if event == "function":
            file, name, at, is_handler, words = data
            caller = None if at is None else self.functions[at]
            self.functions.append(Function(Place(file, name), caller, is_handler, frozenset(words)))
        elif event == "line":
            self.functions[data[0]].lines.add(data[1])
        elif event == "within":
            self.functions[data[0]].passes.add(data[1])
        elif event in ("dispatches", "schedules") and data[0] is not None:
            setattr(self.functions[data[0]], event, True)
        elif event == "pass":
            self.open_passes.append(data[0])
        elif event == "passed":
            name, changed = data
            # A pass whose error was caught has never ended.
            while self.open_passes and self.open_passes.pop() != name:
                pass
            self.changed += [name] * (changed and name not in self.changed)
        elif event in ("kept", "spoiled"):
            getattr(self, event).append(data[0])
        elif event == "hook":
            self.open_hooks.append(hook := Hook(*data))
            self.hooks += [hook] * (hook not in self.hooks)
        elif event == "unhook":
            self.open_hooks.pop()
        elif event == "error":
            self.error, self.frames = data[0], [Place(*frame) for frame in data[1]]
        elif event == "signal":
            self.addresses = data[0]
        elif event == "thrown":
            self.thrown = data[0]
        elif event == "module":
            self.modules[data[0]] = data[1]

    @staticmethod
    def read(lines: Iterable[str]) -> Trace:
        trace = Trace()
        # The process may have died in the middle of the last.
        for line in (line for line in lines if line.endswith("\n")):
            trace._take(*json.loads(line))
        return trace
