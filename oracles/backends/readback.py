"""Reads what passes have made of a program, as programs over that one's parameters."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from generators.numbering import Numbering
from generators.program import Inputs, Param, Program
from generators.symbols import Sizes, size_of
from oracles.backends import relax_reader, session
from oracles.backends.haste import hastily
from oracles.backends.recipe import convention_lines
from oracles.config import Config
from oracles.sandbox import progress


@dataclass
class _Untouched:
    """What is known of a program's module before any pass."""

    # That of its IR's reader.
    memo: Any = None
    numbering: Numbering | None = None
    # The numbers of its outputs, at each of some sizes.
    outputs: dict[Hashable, list[int]] = field(default_factory=dict)


@lru_cache(maxsize=2)
def _untouched(_program: Program, _ir: str, _weights: tuple[bytes, ...]) -> _Untouched:
    return _Untouched()


def _read_relax(
    reader: relax_reader.Reader, params: Sequence[Param], convention: Sequence[str]
) -> Program:
    args = list(map(reader.graph.adopt, params))
    # The very lines that adapt the arguments of a real call.
    namespace: dict[str, Any] = {"args": args, "vm": reader}
    session.run_lines(convention, namespace)
    return reader.graph.program(reader["main"](*namespace["args"]))


def _read_relay(module: Any, params: Sequence[Param], sized: bool, known: _Untouched) -> Program:
    from oracles.backends import relay_reader

    by_name, known.memo = {p.name: p for p in params}, known.memo or relay_reader.Memo()
    if sized:
        module = relay_reader.at_shapes(module, lambda param: by_name[param.name_hint].shape)
    return relay_reader.Reader(module, known.memo).program(by_name)


def _changed(
    module: Any, program: Program, config: Config, weights: Inputs, sizes: Sizes
) -> Program | None:
    params = [
        replace(param, shape=tuple(size_of(dim, sizes) for dim in param.shape)) if sizes else param
        for param in program.params
    ]
    known = _untouched(program, config.ir, tuple(array.tobytes() for array in weights.values()))

    def read(module: Any, config: Config) -> Program:
        if config.ir == "relay":
            return _read_relay(module, params, bool(sizes), known)
        known.memo = known.memo or relax_reader.Memo()
        reader = relax_reader.Reader(module, known.memo)
        return _read_relax(reader, params, convention_lines(program, config))

    after, key, plain = read(module, config), tuple(sizes.items()), Config(config.ir)
    numbering = known.numbering = known.numbering or Numbering(weights)
    if key not in known.outputs:
        original = session.transformed(program, plain, weights)[0]["mod"]
        known.outputs[key] = numbering.outputs(read(original, plain))
    return None if numbering.outputs(after) == known.outputs[key] else after


def read_back(
    program: Program, config: Config, weights: Inputs, sizes: Sequence[Sizes], after_pipeline: bool
) -> list[Program | None] | None:
    """For each of the sizes, the graph after the passes; or None where it makes the very calls that
    it made before them. None in place of the list if it cannot be read."""
    try:
        if after_pipeline:
            from oracles.backends.relay_optimised import optimised_module

            module = optimised_module(program, config, weights)
        else:
            module = session.transformed(program, config, weights)[0]["mod"]
        progress.enter("screen")
        distinct = {tuple(each.items()): each for each in sizes}
        with hastily() if config.ir == "relay" else nullcontext():
            read = {k: _changed(module, program, config, weights, v) for k, v in distinct.items()}
    except Exception:
        # A pass may give anything at all. The compiler says what is wrong with it.
        return None
    return [read[tuple(each.items())] for each in sizes]
