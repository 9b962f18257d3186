"""Source for a configuration's target and device."""

from __future__ import annotations

from generators.operator import literal
from oracles.backends.source import Unsupported
from oracles.config import Config


def target_lines(config: Config) -> list[str]:
    """Define `target` and `device`."""
    if config.target != "llvm":
        raise Unsupported(f"the target {config.target} cannot be run")
    level = config.level
    description = "llvm" if level is None else {"kind": "llvm", "opt-level": min(level, 3)}
    return [f"target = tvm.target.Target({literal(description)})", "device = tvm.cpu()"]
