"""A configuration: plain data that says how to run a program."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields, replace
from typing import Any

from generators.core.jsondata import expect, member, plain_from_json, plain_to_json
from generators.core.tensors import require

_MAX_STEPS = 200
_STEP_NAME = re.compile(r"[^\x00-\x1f\x7f]{1,100}")


@dataclass(frozen=True)
class Step:
    """A pass, an option, a schedule primitive or a rewrite, with plain arguments by name."""

    name: str
    args: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        args = ", ".join(f"{name}={value!r}" for name, value in self.args)
        return f"{self.name}({args})" if args else self.name


@dataclass(frozen=True)
class Config:
    """Each field is text, a number or a list of steps, and its default is the plainest."""

    ir: str = "relax"
    # 0 and 4 set the graph pipeline and LLVM's level together. None leaves TVM's defaults.
    level: int | None = None
    # Applied to the graph, in order, before it is built.
    passes: tuple[Step, ...] = ()
    # Passes of the build's own pipeline that are switched off.
    disabled: tuple[Step, ...] = ()
    # `PassContext` options, each with one argument, `value`.
    options: tuple[Step, ...] = ()
    # A target's name, or its JSON description.
    target: str = "llvm"
    # What runs a GPU target's code, such as "oclgrind". Empty for the best that the machine has.
    device: str = ""
    # "fallback" for dlight's fallback schedule alone. Empty for its usual rules.
    gpu_rules: str = ""
    # How the built program is called. Empty for the usual way.
    executor: str = ""
    schedule: tuple[Step, ...] = ()
    # Applied to our own graph, before it is written as source.
    rewrites: tuple[Step, ...] = ()
    # How a framework's model is exported and imported, where that departs from the usual way.
    importer: tuple[Step, ...] = ()
    # Kernels run on poisoned outputs, with guard bytes behind their buffers.
    guarded: bool = False

    @property
    def last_pass(self) -> str:
        return self.passes[-1].name if self.passes else ""

    @property
    def is_threaded(self) -> bool:
        """Whether its result may differ from run to run."""
        return any(step.name in ("parallel", "te.parallel") for step in self.schedule)

    def differs_only_in_passes(self, other: Config) -> bool:
        return replace(self, passes=other.passes, disabled=other.disabled) == other

    def __str__(self) -> str:
        if self == WITNESS:
            return "the witness"
        parts = [self.ir]
        for name, value in self.departures().items():
            shown = " + ".join(map(str, value)) if isinstance(value, tuple) else value
            parts.append(name if value is True else f"{name.replace('_', ' ')} {shown}")
        return ", ".join(parts)

    def departures(self) -> dict[str, Any]:
        """The fields, other than the IR, that are not at their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self)[1:])
        return {field.name: value for field, value in values if value != field.default}


# The language's witness, as one side of a pair. Stored trials have this name for it.
WITNESS = Config(ir="numpy")


def config_to_json(config: Config) -> dict[str, Any]:
    data: dict[str, Any] = {"ir": config.ir}
    for name, value in config.departures().items():
        data[name] = list(map(_step_to_json, value)) if isinstance(value, tuple) else value
    return data


def config_from_json(data: Any) -> Config:
    """Checks the form. What the names mean is checked where they become source."""
    member(data, "ir", str)
    defaults = {field.name: field.default for field in fields(Config)}
    values: dict[str, Any] = {}
    for name, value in data.items():
        require(name in defaults, f"a configuration has the unknown key {name!r}")
        if isinstance(defaults[name], tuple):
            require(len(expect(value, list, repr(name))) <= _MAX_STEPS, f"{name!r} is too long")
            value = tuple(map(_step_from_json, value))
        else:
            expect(value, int if defaults[name] is None else type(defaults[name]), repr(name))
        values[name] = value
    require(values.get("level", 0) in range(5), "the level is not one of 0 to 4")
    return Config(**values)


def _step_to_json(step: Step) -> dict[str, Any]:
    args = {name: plain_to_json(value) for name, value in step.args}
    return {"name": step.name, **({"args": args} if args else {})}


def _step_from_json(data: Any) -> Step:
    name, args = member(data, "name", str), member(data, "args", dict, {})
    require(_STEP_NAME.fullmatch(name), f"{name[:40]!r} is not a step's name")
    require(all(key.isascii() and key.isidentifier() for key in args), "bad argument name")
    return Step(name, tuple((key, plain_from_json(value)) for key, value in args.items()))
