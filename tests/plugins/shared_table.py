"""Two passes that keep their patterns in one table. Only one of them has any."""

from functools import partial

from tvm import relax
from tvm.relax.dpl import is_op, rewrite_call, wildcard

PATTERNS = {"Waves": is_op("relax.sin")(is_op("relax.cos")(wildcard()))}


def run(name, function, module, context):
    if name in PATTERNS:
        return rewrite_call(PATTERNS[name], lambda call, match: call, function)
    return function if "relax.tanh" in str(module) else function.with_attr("seen", 1)


def make(name):
    return relax.transform.function_pass(lambda *given: run(name, *given), opt_level=0, name=name)


PASSES = {name: partial(make, name) for name in ("Waves", "Other")}
