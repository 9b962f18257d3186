"""How much accuracy a configuration may give up, by the documentation of its parts."""

from __future__ import annotations

from generators.bounds import STRICT, Accuracy
from oracles import catalogue
from oracles.config import Config


def allowance(config: Config) -> Accuracy:
    allowed = STRICT
    for step in config.passes:
        allowed |= catalogue.entry_for(config.ir, step.name).accuracy
    return allowed
