"""Takes the fused graph out of a Relay build that is under way. All code follows from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tvm


@tvm.instrument.pass_instrument
class _Tap:
    def __init__(self, take: Callable[[Any], None]) -> None:
        self.take: Callable[[Any], None] | None = take

    def run_after_pass(self, module: Any, info: Any) -> None:
        if self.take and info.name == "FuseOps":
            take, self.take = self.take, None
            # Later passes change the module in place.
            take(module.clone())


def tapped(build: Callable[[], Any], take: Callable[[Any], None]) -> Any:
    """`take` may raise, to stop the build."""
    usual = tvm.transform.PassContext.current()
    with tvm.transform.PassContext(
        opt_level=usual.opt_level,
        disabled_pass=list(usual.disabled_pass),
        config=dict(usual.config),
        instruments=[_Tap(take)],
    ):
        return build()
