"""`torch.cond`. The rule gives its predicate; its branches are other rules' calls."""

from __future__ import annotations

from generators.torch.call import Call
from generators.torch.rule import ALL, COND, RELATIONS, RULES, Rule


def _predicate(c: Call) -> None:
    if c.chance(0.7):
        c.operand("pred", c.choice(((), (), (1,), (1, 1))), "bool")
        return
    rows = c.main(ranks=(1, 3), empty=False).shape[0]
    c.set(relation=c.choice(list(RELATIONS)), rows=rows + c.integer(-1, 1))


RULES[COND] = Rule(COND, _predicate, ALL, (), several=True, exact=True)
