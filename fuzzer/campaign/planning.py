"""Decides what a campaign tests, from what was asked for and what this TVM has."""

from __future__ import annotations

import random
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from fuzzer.builds import environments
from fuzzer.campaign.messages import Plan
from fuzzer.feedback.seeds import read_seeds
from fuzzer.names import resolve
from generators.core import dtypes
from generators.core.profile import Profile
from oracles.backends.api import FAST_PATHS
from oracles.checks.oracle import Scope
from oracles.checks.targets import resolve_targets
from oracles.config import Config
from oracles.languages import LANGUAGES
from oracles.outcome import Build
from oracles.sandbox.installation import SetupError


def oracle_names() -> list[str]:
    return list(dict.fromkeys(name for one in LANGUAGES.values() for name in one.oracles))


def _shared_out(
    what: str,
    typed: Sequence[str],
    irs: Sequence[str],
    first_only: bool,
    names: Callable[[str], Iterable[str]],
    aliases: Callable[[str], Mapping[str, str]] = lambda _ir: {},
) -> dict[str, tuple[str, ...]]:
    """By language, the typed names that it has. One that has none is left out, if any are typed."""
    found: dict[str, tuple[str, ...]] = {} if typed else dict.fromkeys(irs, ())
    for name in typed:
        owners = {}
        for ir in irs:
            with suppress(SetupError):
                owners[ir] = resolve(what, [name], names(ir), aliases(ir))
        if not owners:
            resolve(what, [name], dict.fromkeys(each for ir in irs for each in names(ir)))
        for ir in list(owners)[: 1 if first_only else None]:
            found[ir] = tuple(dict.fromkeys((*found.get(ir, ()), *owners[ir])))
    return {ir: found[ir] for ir in irs if ir in found}


class Request:
    """The options, checked as far as they can be before TVM has started. Raises `SetupError`."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.named = resolve("language", options.ir, LANGUAGES)
        irs = self.named or tuple(ir for ir, one in LANGUAGES.items() if one.by_default)
        self.operators = _shared_out(
            "operator",
            options.ops,
            irs,
            not self.named,
            lambda ir: LANGUAGES[ir].grammar.operators,
            lambda ir: LANGUAGES[ir].grammar.aliases,
        )
        oracles = resolve("oracle", options.oracles, oracle_names())
        self.oracles = _shared_out(
            "oracle", oracles, list(self.operators), False, lambda ir: LANGUAGES[ir].oracles
        )
        self.dtypes = resolve("dtype", options.dtypes, dtypes.ALL) or dtypes.ALL
        off = resolve("fast path", options.no_fast_paths, (*FAST_PATHS, "all"))
        self.fast_paths = frozenset(path for path in FAST_PATHS if not {path, "all"} & set(off))
        self.seeds = {ir: read_seeds(LANGUAGES[ir].grammar, options.out) for ir in self.oracles}
        self.seed = random.randrange(1 << 32) if options.seed is None else options.seed
        # Why each language or oracle that the user did not rule out is not run.
        self.obstacles: dict[str, str] = {}

    def plans(self, build: Build) -> tuple[Plan, ...]:
        targets = resolve_targets(self.options.targets, build)
        scopes = {
            ir: Scope(build, ir, targets=targets) for ir in self.oracles if self._can(ir, build)
        }
        passes = _shared_out(
            "pass",
            self.options.passes,
            list(scopes),
            not self.named,
            lambda ir: [*LANGUAGES[ir].passes(scopes[ir]), *LANGUAGES[ir].passes_left_out()],
        )
        # A language that has none of the dtypes is left out, unless it was named.
        typed = [ir for ir in passes if self.named or self._dtypes(scopes[ir])] or list(passes)
        narrowed = {ir: replace(scopes[ir], passes=passes[ir]) for ir in typed}
        able = self._able_oracles(narrowed)
        return tuple(self._plan(narrowed[ir], oracles) for ir, oracles in able.items() if oracles)

    def _able_oracles(self, scopes: Mapping[str, Scope]) -> dict[str, tuple[str, ...]]:
        """By language. An oracle is missed only if it can run for none of them."""
        able: dict[str, tuple[str, ...]] = dict.fromkeys(scopes, ())
        obstacles: dict[str, str] = {}
        for ir, scope in scopes.items():
            language = LANGUAGES[ir]
            for name in set(scope.passes) - set(language.passes(scope)):
                reason = language.passes_left_out()[name]
                raise SetupError(f"the pass {name} is not exercised: {reason}")
            for name in self.oracles[ir] or language.oracles:
                if obstacle := language.oracles[name].obstacle(scope):
                    obstacles.setdefault(name, obstacle)
                else:
                    able[ir] += (name,)
        for name, obstacle in obstacles.items():
            if not any(name in oracles for oracles in able.values()):
                if self.options.oracles:
                    raise SetupError(f"the {name} oracle cannot run: {obstacle}")
                self.obstacles[name] = obstacle
        return able

    def _dtypes(self, scope: Scope) -> tuple[str, ...]:
        has = LANGUAGES[scope.ir].dtypes(scope.build)
        return tuple(dtype for dtype in self.dtypes if dtype in has)

    def _can(self, ir: str, build: Build) -> bool:
        if not (obstacle := LANGUAGES[ir].obstacle(build)):
            return True
        if package := LANGUAGES[ir].tvm_package(Config(ir)):
            name = environments.with_ir(package).release.name
            obstacle += f"; give --tvm {name}, after: {environments.how_to_add(name)}"
        if self.named or self.operators[ir]:
            raise SetupError(obstacle)
        self.obstacles[ir] = obstacle
        return False

    def _plan(self, scope: Scope, oracles: tuple[str, ...]) -> Plan:
        return Plan(self.seed, scope, self._profile(scope), oracles, self.fast_paths)

    def _profile(self, scope: Scope) -> Profile:
        language, named = LANGUAGES[scope.ir], self.operators[scope.ir]
        grammar, lacking = language.grammar, language.lacking_operators(scope.build)
        present = [
            n for n in grammar.operators if n not in lacking and grammar.takes(n, dtypes.ALL)
        ]
        if missing := [name for name in named if name not in present]:
            raise SetupError(f"this TVM's {language.title} has no {', '.join(missing)}")
        permitted = named or present
        if not (drawn := self._dtypes(scope)):
            raise SetupError(f"{language.title} is not tested with {' or '.join(self.dtypes)} here")
        if not (operators := tuple(name for name in permitted if grammar.takes(name, drawn))):
            raise SetupError(f"none of the operators takes {' or '.join(self.dtypes)}")
        profile = grammar.profile(operators, drawn)
        if self.options.no_seeds:
            profile = replace(profile, features=profile.features - {"seeds"})
        return replace(
            profile, permitted=profile.permitted.union(permitted), seeds=self.seeds[scope.ir]
        )
