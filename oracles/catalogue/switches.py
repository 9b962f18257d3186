"""The options of `PassContext` that change the code and not its meaning."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from generators.graph.program import IRS


@dataclass(frozen=True)
class Switch:
    # As the releases spell it.
    names: tuple[str, ...]
    # Other than the default.
    values: Sequence[Any] = (True,)
    irs: tuple[str, ...] = IRS
    # The lowest level at which it has an effect.
    level: int = 0

    def name_among(self, present: Collection[str]) -> str | None:
        return next((name for name in self.names if name in present), None)


def _of_loops(name: str, value: bool = True) -> Switch:
    return Switch((f"tirx.{name}", f"tir.{name}"), (value,))


SWITCHES = (
    # Relay lowers by `te`, which is documented to drop a reduction's initial value under it.
    replace(_of_loops("debug_keep_trivial_loop"), irs=("relax",)),
    _of_loops("disable_assert"),
    _of_loops("disable_cse_tir"),
    _of_loops("disable_storage_rewrite"),
    _of_loops("disable_vectorize"),
    _of_loops("enable_buffer_level_predication"),
    _of_loops("enable_equiv_terms_in_cse_tir"),
    _of_loops("instrument_bound_checkers"),
    _of_loops("noalias", False),
    Switch(("relax.FuseOps.max_depth",), (1, 2, 3), ("relax",), level=4),
    Switch(("relay.FuseOps.max_depth",), (1, 2, 3), ("relay",), level=4),
)
# Only a schedule that fetches to shared memory gives it work.
MERGED_SHARED = _of_loops("merge_static_smem")


def suits(name: str, ir: str) -> bool:
    return all(ir in switch.irs for switch in SWITCHES if name in switch.names)
