"""The kernels that the TVM under test lowers small Relax graphs to, as programs of their own."""

from __future__ import annotations

import random
from contextlib import suppress
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.core.strategies import drawer
from generators.core.tensors import IllTyped
from generators.graph.evaluate import evaluate
from generators.graph.grammar import GraphGrammar
from generators.kernel import ir, shrink
from generators.kernel.drawing.kernels import OPERATORS
from generators.kernel.grammar import is_worth_running
from generators.kernel.ir import Buffer, Expr, Kernel
from oracles.languages.kernel.bench import SERVICE
from oracles.outcome import Failed
from oracles.sandbox.runner import Runner

_GRAPHS = GraphGrammar("relax")
_MOST_CALLS, _MOST_ELEMENTS = 3, 48
# Relax's indices are int64, and those of most written kernels int32.
_INT32_SHARE = 0.4


def with_int32_indices(kernel: Kernel) -> Kernel:
    nodes = list(ir.walk(kernel))
    holds_int64 = any(isinstance(x, Buffer) and x.dtype == "int64" for x in nodes)
    numbers = (
        x.value for x in nodes if isinstance(x, Expr) and (x.op, x.dtype) == ("const", "int64")
    )
    fits = not holds_int64 and all(abs(number) < 2**31 for number in numbers)
    return shrink.retyped(kernel, "int64", "int32") if fits else kernel


class Lowered:
    def __init__(self, runner: Runner, profile: Profile) -> None:
        self._runner, self._profile = runner, profile

    def _is_permitted(self, kernel: Kernel) -> bool:
        """Where the user has named constructs, it has no others."""
        return set(kernel.operators) & set(OPERATORS) <= self._profile.permitted

    def draw(self, choose: Chooser) -> Kernel | None:
        """None if the graph that was drawn gives none that can be interpreted."""
        own, lacking = (
            Chooser(random.Random(choose.seed()).randint),
            self._runner.build.lacks["relax"],
        )
        usable = [
            x
            for x in _GRAPHS.operators
            if x not in lacking and _GRAPHS.takes(x, self._profile.dtypes)
        ]
        profile = _GRAPHS.profile(
            tuple(own.sample(usable, min(4, len(usable)))), self._profile.dtypes
        )
        profile = replace(
            profile,
            features=profile.features & {"symbolic"},
            min_calls=1,
            max_calls=_MOST_CALLS,
            max_size=_MOST_ELEMENTS,
        )
        with suppress(Failed, IllTyped):
            graph = drawer(_GRAPHS.programs(profile, evaluate), own.seed())()
            kernels: list[Kernel] = self._runner.service(SERVICE).lowered_from(
                graph, own.chance(0.6)
            )
            for kernel in own.sample(kernels, len(kernels)):
                kernel = with_int32_indices(kernel) if own.chance(_INT32_SHARE) else kernel
                if self._is_permitted(kernel) and is_worth_running(kernel):
                    return kernel
        return None
