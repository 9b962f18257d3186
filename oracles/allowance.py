"""How much accuracy a configuration may give up, by the documentation of its parts."""

from __future__ import annotations

from generators.bounds import STRICT, Accuracy
from generators.program import Program
from oracles import catalogue
from oracles.config import Config
from oracles.relay_allowance import relay_allowance


def allowance(program: Program, config: Config) -> Accuracy:
    allowed = relay_allowance(program, config) if config.ir == "relay" else STRICT
    for step in config.passes:
        allowed |= catalogue.entry_for(config.ir, step.name).accuracy
    return allowed
