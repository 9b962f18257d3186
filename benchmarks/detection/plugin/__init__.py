"""Plants faults in TVM. It runs in TVM's process, and is written for 0.27."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tvm

from benchmarks.detection.faults import FAULTS
from benchmarks.detection.plugin import lowerings, passes


def _plant_lowering(operator: str, fault: Callable[..., Any], is_on: Callable[[], bool]) -> None:
    stock = tvm.ir.Op.get(operator).get_attr("FLegalize")

    def lower(builder: Any, call: Any) -> Any:
        wrong = fault(builder, call) if is_on() else None
        return stock(builder, call) if wrong is None else wrong

    tvm.ir.register_op_attr(operator, "FLegalize", lower, level=20)


def _plant_in_source(target: str, fault: Callable[[str], str], is_on: Callable[[], bool]) -> None:
    name = f"tvm_callback_{target}_postproc"
    tvm.register_global_func(name, lambda source, _target: fault(source) if is_on() else source)


def _make_pass(rule: Callable[..., Any], is_on: Callable[[], bool]) -> Any:
    def apply(module: Any, _context: Any) -> Any:
        if rule is passes.unrolled_tail_lost:
            return rule(module, is_on())
        return passes.rewritten(module, rule, is_on())

    return tvm.transform.module_pass(apply, opt_level=0, name=rule.__name__)


def plant(selection: Path) -> dict[str, Callable[[], Any]]:
    """Plant the faults that the file lists. One acts only for as long as it stays listed."""

    def is_listed(name: str) -> bool:
        return name in selection.read_text().split()

    made: dict[str, Callable[[], Any]] = {}
    for name in selection.read_text().split():
        site, is_on = FAULTS[name].site, partial(is_listed, name)
        if hasattr(passes, name):
            made[site] = partial(_make_pass, getattr(passes, name), is_on)
        elif site == "cuda":
            _plant_in_source(site, getattr(lowerings, name), is_on)
        else:
            _plant_lowering(f"relax.{site}", getattr(lowerings, name), is_on)
    return made
