"""Real findings, made once, for the tests of what is done with findings."""

from dataclasses import replace
from functools import cache

import numpy as np

from fuzzer.store.store import Store
from fuzzer.triage.finding import Mark
from fuzzer.triage.known import Known
from fuzzer.triage.triage import Triage
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, trial

SWAPS = PLUGINS / "operand_swaps.py"
HOSTILE = '</pre><script>document.title="run"</script><img src=x> ``` @all [a](b) \x1b[2J"""\r\x0c'


def finding_of(runner, case):
    return Triage(runner, seconds=0).finding(case, judge(runner, case).failure)


def marked(finding, status):
    return replace(finding, mark=replace(finding.mark, status=status))


def are_one(first, second):
    return first.identity.keys[0] == second.identity.keys[0]


def are_related(first, second):
    return not set(first.identity.keys).isdisjoint(second.identity.keys)


def recognised(runner, case, *findings):
    """The one of these findings that a campaign would count the case's failure as a hit on."""
    known = Known(runner, lambda _id, _state: None)
    known.learn(findings)
    explained = known.explain(case, judge(runner, case).failure)
    return known.findings[explained] if isinstance(explained, str) else None


@cache
def _findings():
    inputs = {"x0": np.array([5, 2, 7], "int32"), "x1": np.array([1, 2, 3], "int32")}
    swap = Config(passes=(Step("SwapSubtract"),))
    subtraction = trial(inputs, call("v0", "subtract", "x0", "x1"), subject=swap, baseline=Config())
    sign = trial({"x0": np.array([0, 3], "uint8")}, call("v0", "sign", "x0"))
    with Runner(Installation(plugin=str(SWAPS))) as runner:
        return finding_of(runner, subtraction), replace(finding_of(runner, sign), plugin="")


def swapped():
    """A plugin's pass gives [-4, 0, -4] for [4, 0, 4]."""
    return _findings()[0]


def unsigned_sign():
    """An internal error of the TVM that is installed."""
    return _findings()[1]


def hostile():
    """Every text that a file or TVM supplies tries to be markup."""
    finding = swapped()
    return replace(
        finding,
        id="hostile",
        blame=f"coding: utf-7 {HOSTILE}",
        failure=replace(
            finding.failure, message=HOSTILE, detail=f"a\n```\n{HOSTILE}", place=HOSTILE
        ),
        environment={"tvm": HOSTILE, HOSTILE: HOSTILE},
        pass_view=replace(finding.pass_view, name=HOSTILE, after=f"```\n{HOSTILE}"),
        mark=Mark(link="javascript:alert(1)\nimport os", reason=HOSTILE),
    )


def stored(out, *findings):
    """Their folders."""
    store = Store(out)
    return [store.folders[store.add(finding)[0]] for finding in findings]
