"""Reads what passes have made of a program, as programs over that one's parameters."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from generators import edits
from generators.numbering import Numbering
from generators.program import Inputs, Param, Program, TensorType
from generators.symbols import Sizes, size_of
from oracles.backends import relax_reader, session
from oracles.backends.reading import Unreadable
from oracles.backends.recipe import convention_lines
from oracles.config import Config
from oracles.sandbox import progress


def _over(read: Program, params: Sequence[Param]) -> Program:
    """The program that was read, with these for its parameters, and names unlike theirs."""
    own = [(param.shape, param.dtype) for param in read.params]
    if own != [(param.shape, param.dtype) for param in params]:
        raise Unreadable("other parameters than the program's")
    names = edits.canonical_names(read)
    names.update((old.name, new.name) for old, new in zip(read.params, params, strict=True))
    return edits.renamed(read, names)


def _read_relax(module: Any, params: Sequence[Param], convention: Sequence[str]) -> Program:
    reader = relax_reader.Reader(module)
    args = [reader.graph.param(TensorType(p.shape, p.dtype)) for p in params]  # type: ignore[arg-type]
    # The very lines that adapt the arguments of a real call.
    namespace: dict[str, Any] = {"args": args, "vm": reader}
    session.run_lines(convention, namespace)
    return _over(reader.graph.program(reader["main"](*namespace["args"])), params)


def _read_relay(module: Any, params: Sequence[Param]) -> Program:
    from oracles.backends.relay_reader import Reader

    by_name = {param.name: param for param in params}
    return _over(Reader(module).program(), [by_name[v.name_hint] for v in module["main"].params])


def _read(module: Any, program: Program, config: Config, sizes: Sizes) -> Program:
    params = [replace(p, shape=tuple(size_of(d, sizes) for d in p.shape)) for p in program.params]
    if config.ir == "relay":
        return _read_relay(module, params)
    return _read_relax(module, params, convention_lines(program, config))


@lru_cache(maxsize=2)
def _untouched(_program: Program, _ir: str) -> dict[Hashable, Program]:
    """The module before any pass, as read at each of some sizes."""
    return {}


def _changed(
    module: Any, program: Program, config: Config, weights: Inputs, sizes: Sizes
) -> Program | None:
    after = _read(module, program, config, sizes)
    known, key, plain = _untouched(program, config.ir), tuple(sizes.items()), Config(config.ir)
    if key not in known:
        original = session.transformed(program, plain, weights)[0]["mod"]
        known[key] = _read(original, program, plain, sizes)
    numbering = Numbering(weights)
    return None if numbering.outputs(after) == numbering.outputs(known[key]) else after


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
        read = {k: _changed(module, program, config, weights, at) for k, at in distinct.items()}
    except Exception:
        # A pass may give anything at all. The compiler says what is wrong with it.
        return None
    return [read[tuple(each.items())] for each in sizes]
