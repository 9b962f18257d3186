"""The seeds in `corpus/learned/`, and the time that each signal's get."""

from __future__ import annotations

import hashlib
import random
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fuzzer.feedback.spotting import MAX_CALLS, Seed
from fuzzer.store.files import make_untracked, read_json, write_json
from generators.core.jsondata import member
from generators.core.tensors import IllTyped, require
from oracles.languages import LANGUAGES
from oracles.sandbox.installation import SetupError

FORMAT = 1
# Of the time of the oracle that follows them.
SHARE = 0.35
KEPT_A_SIGNAL = 24
# With every new name of a plugin's pass there would be more.
MAX_FILES = 2000
A_BATCH = 6


def read_learned(path: Path) -> Seed:
    """Raises `SetupError`."""
    data = read_json(path)
    try:
        require((ir := member(data, "ir", str)) in LANGUAGES, "unknown IR")
        program = (grammar := LANGUAGES[ir].grammar).from_json(member(data, "program", dict))
        require(0 < len(program.operators) <= MAX_CALLS, f"it must have 1 to {MAX_CALLS} calls")
        return Seed(ir, member(data, "pass", str), grammar.canonical(program)[0])
    except IllTyped as error:
        raise SetupError(f"{path}: not a learned seed: {error}") from None


class Learned:
    """A campaign goes on without the folder if it cannot be read or written."""

    def __init__(
        self,
        out: Path,
        rng: random.Random,
        wanted: Callable[[Seed], bool],
        log: Callable[[str], None],
    ) -> None:
        self.folder, self._rng, self._wanted, self._log = (
            out / "corpus" / "learned",
            rng,
            wanted,
            log,
        )
        # By language and signal, and then by pattern.
        self._seeds: dict[tuple[str, str], dict[tuple[str, ...], Seed]] = {}
        self._seconds: Counter[tuple[str, str]] = Counter()
        paths: list[Path] = []
        with suppress(OSError):
            paths = sorted(self.folder.glob("*.json"))
        self._files = len(paths)
        for path in paths[:MAX_FILES]:
            try:
                self._admit(read_learned(path))
            except SetupError as error:
                log(f"skipped {error}\n")

    def _path(self, seed: Seed) -> Path:
        return self.folder / f"{hashlib.sha256(repr(seed.pattern).encode()).hexdigest()[:16]}.json"

    def _admit(self, seed: Seed) -> bool:
        """Says whether its pattern is new."""
        if not self._wanted(seed):
            return False
        own = self._seeds.setdefault((seed.ir, seed.signal), {})
        new, own[seed.pattern] = seed.pattern not in own, seed
        return new

    def add(self, seed: Seed) -> None:
        """It takes the place of one with its pattern or, if its signal has its fill, of any."""
        if not self._admit(seed):
            return
        own = self._seeds[seed.ir, seed.signal]
        try:
            while len(own) > KEPT_A_SIGNAL:
                with suppress(FileNotFoundError):
                    self._path(own.pop(self._rng.choice(list(own)[:-1]))).unlink()
                    self._files -= 1
            if self._files < MAX_FILES:
                self._write(seed)
        except OSError as error:
            self._log(f"cannot keep a seed in {self.folder}: {error.strerror}\n")

    def _write(self, seed: Seed) -> None:
        make_untracked(self.folder)
        program = LANGUAGES[seed.ir].grammar.to_json(seed.program)
        data = {"ir": seed.ir, "pass": seed.signal, "program": program}
        self._files += not self._path(seed).exists()
        write_json(self._path(seed), {"format": FORMAT, **data})

    def due(self, ir: str, seconds: float, weight: Callable[[str], float]) -> tuple[Seed, ...]:
        """Some seeds of the signal that has had the least time for its weight, if those that have
        any weight are short of their share of these seconds."""
        keys = [key for key in self._seeds if key[0] == ir and weight(key[1])]
        if not keys or sum(self._seconds[key] for key in keys) > SHARE * seconds:
            return ()
        seeds = list(self._seeds[min(keys, key=lambda k: self._seconds[k] / weight(k[1]))].values())
        return tuple(self._rng.sample(seeds, min(len(seeds), A_BATCH)))

    def charge(self, seed: Seed, seconds: float) -> None:
        self._seconds[seed.ir, seed.signal] += seconds  # type: ignore[assignment]
