"""Reads the seeds: those that are shipped, and the user's own."""

from __future__ import annotations

from pathlib import Path

import corpus
from fuzzer.store.files import read_json
from generators.core.grammar import Grammar, P
from generators.core.jsondata import member
from generators.core.tensors import IllTyped
from oracles.sandbox.installation import SetupError


def read_seed(grammar: Grammar[P], path: Path) -> P:
    """Raises `SetupError`."""
    try:
        # A screen takes a name such as v0 for a call's result.
        return grammar.canonical(grammar.from_json(member(read_json(path), "program", dict)))[0]
    except IllTyped as error:
        raise SetupError(f"{path}: not a seed: {error}") from None


def read_seeds(grammar: Grammar[P], out: Path) -> tuple[P, ...]:
    """Raises `SetupError`."""
    # In a checkout the two are one folder.
    folders = dict.fromkeys(path.resolve() for path in (corpus.SEEDS, out / "corpus" / "seeds"))
    paths = (path for folder in folders for path in sorted(folder.glob(grammar.seed_files)))
    return tuple(read_seed(grammar, path) for path in paths)
