"""What `check` calls in the process that holds TVM."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from generators.core.tensors import IllTyped, any_size
from generators.graph.inference import symbolic_shapes
from generators.graph.program import Dim, Program
from generators.graph.symbols import DRAWN_SIZES, fitted, specialise, subsets
from oracles.backends.common.errors import message_of
from oracles.backends.common.reading import Unreadable
from oracles.backends.importers import loading
from oracles.backends.importers.draft import Draft
from oracles.model import TRIAL_SIZES, BadModel, Model, ModelFile


def read(file: ModelFile, whole: bool = False) -> Model | str:
    """The model, or what is wrong with the file.

    As the meaning of the `whole`, it has tensors of any size and no symbols, and may be empty.
    """
    try:
        module, names = loading.load(file)
        with any_size() if whole else nullcontext():
            return read_module(file, module, names, whole)
    except BadModel as error:
        return str(error)


def read_module(file: ModelFile, module: Any, names: list[str], whole: bool) -> Model:
    reader = loading.reader_of(file)
    found: dict[str, int | None] = reader.symbols(module, names, file)
    if not file.format.opener and (unknown := set(file.sizes) - set(found)):
        dims = ", ".join(found) or "none"
        raise BadModel(f"--dims: it has no dim {min(unknown)}; its symbolic dims are: {dims}")
    given = {name: size for name, size in found.items() if size is not None}
    given |= {name: size for name, size in file.sizes.items() if name in found}
    ranges: dict[str, range] = reader.ranges(module)
    for name, size in given.items():
        if size not in ranges.get(name, [size]):
            raise BadModel(f"{name}={size} is beyond the bounds that the function declares for it")

    def at(sizes: Mapping[str, int]) -> Draft:
        try:
            return reader.read(module, names, file, sizes)  # type: ignore[no-any-return]
        except BadModel:
            raise
        except Exception as error:
            where = "".join(f" at {name}={size}" for name, size in sizes.items())
            raise BadModel(f"it cannot be read{where}: {message_of(error)}") from None

    draft, sizes = _best_draft(at, list(found), given, ranges)
    if not (whole or draft.program.outputs):
        raise BadModel(draft.emptiness())
    notes = draft.sentences()
    symbolic = _symbolic(at, sizes) if found and not (whole or draft.left_out) else None
    if fixed := list(sizes.items())[len(DRAWN_SIZES) if symbolic else 0 :]:
        numbers = ", ".join(f"{name}={size}" for name, size in fixed)
        notes.append(f"For optional passes, symbolic dims have fixed sizes: {numbers}.")
    facts = tuple(notes), draft.whole, draft.scheduled, draft.labels
    return Model(draft.program, symbolic, draft.names, sizes, *facts)


def _best_draft(
    at: Callable[[Mapping[str, int]], Draft],
    symbols: list[str],
    given: Mapping[str, int],
    ranges: Mapping[str, range],
) -> tuple[Draft, dict[str, int]]:
    """At the first sizes at which nothing is left out, or else at those where least is."""
    drafts, errors = [], []
    for choice in TRIAL_SIZES[: None if set(symbols) - set(given) else 1]:
        sizes = {name: given.get(name, choice[i % len(choice)]) for i, name in enumerate(symbols)}
        for name in sizes.keys() & ranges.keys():
            sizes[name] = min(max(sizes[name], ranges[name].start), ranges[name].stop - 1)
        try:
            drafts.append((at(sizes), sizes))
        except BadModel as error:
            errors.append(error)
            continue
        if not drafts[-1][0].left_out:
            break
    if not drafts:
        raise errors[0]
    return min(drafts, key=lambda pair: pair[0].left_out.total())


def _generalised(by_larger: Mapping[tuple[str, ...], Program]) -> Program:
    """The program whose stated dims fit those of the samples: see `fitted`."""
    samples = list(by_larger.values())

    def fit(shapes: Sequence[Sequence[Dim]]) -> tuple[Dim, ...]:
        sizes = (map(int, dims) for dims in zip(*shapes, strict=True))
        return tuple(fitted(dict(zip(by_larger, each, strict=True))) for each in sizes)

    params = [
        replace(alike[0], shape=fit([param.shape for param in alike]))
        for alike in zip(*(sample.params for sample in samples), strict=True)
    ]
    calls = [
        replace(call, attrs={**call.attrs, "shape": fit([c.attrs["shape"] for c in alike])})
        if isinstance((call := alike[0]).attrs.get("shape"), tuple)
        else call
        for alike in zip(*(sample.calls for sample in samples), strict=True)
    ]
    return replace(samples[0], params=tuple(params), calls=tuple(calls))


def _is_same(first: Program, second: Program) -> bool:
    pairs = zip(first.constants, second.constants, strict=True)
    return (first.params, first.calls) == (second.params, second.calls) and all(
        a.value.tobytes() == b.value.tobytes() for a, b in pairs
    )


def _symbolic(at: Callable[[Mapping[str, int]], Draft], sizes: Mapping[str, int]) -> Program | None:
    """The program with its first symbols as ours, fitted to what is read at several sizes."""
    ours = dict(zip(sizes, DRAWN_SIZES, strict=False))

    def sample(larger: Collection[str], by: int = 1) -> Program:
        moved = {name: size + by * (name in larger) for name, size in DRAWN_SIZES.items()}
        return at(
            {name: moved[ours[name]] if name in ours else sizes[name] for name in sizes}
        ).program

    try:
        program = _generalised({each: sample(each) for each in subsets(ours.values())})
        symbolic_shapes(program)
        back = specialise(program, {ours[name]: sizes[name] for name in ours})
        further = specialise(program, {name: size + 6 for name, size in DRAWN_SIZES.items()})
        same = _is_same(back, at(sizes).program) and _is_same(further, sample(DRAWN_SIZES, 6))
    except (BadModel, IllTyped, Unreadable, ValueError):
        return None
    return program if same and program.symbols else None
