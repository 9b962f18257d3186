"""The passes and analysers that interpreting a kernel on its way through the build points at."""

from __future__ import annotations

from collections.abc import Iterator

from generators.core import dtypes
from oracles.catalogue import tir_passes
from oracles.judging.bench import Trial
from oracles.languages.kernel.analysis import wrong_beneath
from oracles.languages.kernel.bench import KernelBench
from oracles.outcome import WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner

_ASKS = "asks it about an expression, and it fails on that alone"


def suspected_passes(
    runner: Runner, trial: Trial, failure: Failure, culprit: str
) -> Iterator[tuple[str, str]]:
    """The likeliest first, each with the reason."""
    bench = KernelBench(runner, trial.program, trial.inputs)
    is_wrong = failure.kind in WRONG_VALUES
    # What raises an error may only have been given a kernel that was spoiled before.
    may_be_earlier = (is_wrong and failure.stage != "pass") or failure.kind == "internal-error"
    earlier = bench.first_doubtful(trial.subject) if may_be_earlier else ""
    askers = (culprit, earlier) if is_wrong else (earlier or culprit,)
    for name in dict.fromkeys(filter(None, askers)):
        if analyser := wrong_beneath(runner, trial, failure, name):
            yield analyser, f"{name} {_ASKS}"
        elif name == culprit and name.endswith("Simplify") and name in tir_passes.PASSES:
            yield "Analyzer.simplify", f"{name} hands it every expression"
    if earlier:
        yield earlier, "it is the last to be given a kernel that is known to be right"
    elif is_wrong and failure.stage == "pass":
        yield culprit, "it is the first pass after which the kernel means something else"
    elif is_wrong:
        narrow = set(dtypes.NARROW) & {one.dtype for one in trial.program.params}
        for name in bench.lowered(trial.subject)[0] if narrow else ():
            if name in tir_passes.PASSES and narrow & set(tir_passes.PASSES[name].needs):
                yield name, f"it rewrites what the kernel does with {min(narrow)}"
    elif (failure.kind, failure.stage) == ("crash", "run") and culprit in tir_passes.PASSES:
        does = "divides by zero" if "SIGFPE" in failure.message else "leaves its bounds"
        yield culprit, f"it is the first pass after which the kernel {does}"
    elif failure.culprit == tir_passes.PACKED != culprit:
        yield culprit, "it is the first pass after which a variable is out of its scope"
