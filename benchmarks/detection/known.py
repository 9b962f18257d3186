"""Real bugs of TVM's releases, each with a test of whether a stored finding is that bug."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fuzzer.triage.finding import Finding
from generators.core import dtypes
from generators.core.tensors import Shape
from generators.graph.inference import infer
from generators.graph.program import Call
from generators.graph.symbols import sizes_in
from generators.graph.traits import sites
from oracles.catalogue.target_kinds import GPU_KINDS, kind_of
from oracles.outcome import WRONG_VALUES

# Releases, with Relax unless they say otherwise.
BUILDS = ("0.27", "0.26", "0.25", "0.19", "0.19-relay")
_RELAX, _RELAY, _OLDEST = BUILDS[:4], BUILDS[4:], BUILDS[3:4]
_VIEWS = ("reshape", "reshape_like", "flatten", "squeeze", "expand_dims", "nn.batch_flatten")
_CONVOLUTIONS = ("nn.conv1d", "nn.conv2d", "nn.conv3d")


@dataclass(frozen=True)
class Bug:
    builds: tuple[str, ...]
    matches: Callable[[Finding], object]


def _calls(finding: Finding, *operators: str) -> list[Call]:
    return [call for call in finding.trial.program.calls if call.op in operators]


def _shapes(finding: Finding, names: tuple[str, ...]) -> list[Shape]:
    trial = finding.trial
    types = infer(trial.program, sizes_in(trial.program, trial.inputs[-1]))
    return [types[name].shape for name in names]


def _is_wrong(finding: Finding, after: str = "") -> bool:
    """Whether its values are wrong, after that pass or else with no pass."""
    passes = [step.name for step in finding.trial.subject.passes]
    return finding.kind in WRONG_VALUES and (after in passes if after else not passes)


def _steps(finding: Finding) -> list[str]:
    return [step.name for step in finding.trial.subject.schedule]


def _families(finding: Finding) -> set[str]:
    return {site.family for site in sites(finding.trial.program, finding.trial.inputs[-1])}


def _is_at_limit(finding: Finding) -> bool:
    """Whether an input holds only the least or the greatest value of its type."""
    for array in finding.trial.inputs[-1].values():
        if array.size and array.dtype != bool:
            is_float = dtypes.is_float(array.dtype.name)
            limits = dtypes.finfo(array.dtype) if is_float else np.iinfo(array.dtype)
            if (array <= limits.min).all() or (array >= limits.max).all():
                return True
    return False


def _optimised_argmin(f: Finding) -> object:
    # At the limit of a type, -1 comes at every level, for another reason.
    lost = any((array == -1).any() for array in f.observed)
    # TVM rewrites `best < -x` to a sum that overflows. For argmax that gives the last index.
    lost = (lost or bool(_calls(f, "negative"))) and not _is_at_limit(f)
    optimised = bool(f.trial.subject.level)
    return f.kind == "wrong-result" and optimised and lost and _calls(f, "argmin", "argmax")


def _zero_copy_input(f: Finding) -> object:
    program = f.trial.program
    returned = any(param.name in program.outputs for param in program.params)
    return f.trial.subject.executor == "set_input_zero_copy" and _is_wrong(f) and returned


def _zero_copy_output(f: Finding) -> object:
    return f.trial.subject.executor == "set_output_zero_copy" and _calls(f, *_VIEWS)


def _parallel_reduction(f: Finding) -> object:
    # Only a race fails in some runs and not in others, or needs this step and no other.
    racy = f.failed_runs[0] < f.failed_runs[1] or f.blame == "te.parallel"
    return _is_wrong(f) and "te.parallel" in _steps(f) and racy


def _allocating_arms(f: Finding) -> object:
    return f.kind == "crash" and f.blame == "StaticPlanBlockMemory" and _calls(f, "if")


def _broadcast_sum_expanded(f: Finding) -> object:
    broadcast = any(len(set(_shapes(f, call.args))) > 1 for call in _calls(f, "add"))
    return _is_wrong(f, "ExpandMatmulOfSum") and broadcast


def _vector_products_combined(f: Finding) -> object:
    vector = any(len(_shapes(f, call.args)[0]) == 1 for call in _calls(f, "matmul", "linear"))
    return f.blame == "CombineParallelMatmul" and "split" in f.failure.message and vector


def _unsigned_sign(f: Finding) -> object:
    return _calls(f, "sign") and "cannot make uint from negative" in f.failure.message


def _extreme_of_infinities(f: Finding) -> object:
    arrays = (*f.trial.inputs[-1].values(), *(c.value for c in f.trial.program.constants))
    infinite = any(np.isinf(array).any() for array in (*arrays, *f.expected))
    # An integer at its type's limit loses to the reduction's first value in the same way.
    picking = _families(f) & {"min/max", "argmin/argmax", "max_pool"}
    return _is_wrong(f) and (infinite or _is_at_limit(f)) and picking


def _racing_scan(f: Finding) -> object:
    on_gpu = kind_of(f.trial.subject.target) in GPU_KINDS
    return on_gpu and f.kind in ("wrong-result", "data-race") and _calls(f, "cumsum", "cumprod")


def _cast_value_overwritten(f: Finding) -> object:
    return _is_wrong(f) and _calls(f, "match_cast") and len(f.trial.program.calls) > 2


def _permutation_taken_for_transpose(f: Finding) -> object:
    return _is_wrong(f, "AdjustMatmulOrder") and _calls(f, "permute_dims")


def _empty_product(f: Finding) -> object:
    # The loop goes with its initial value, whether it would have multiplied or added.
    static = not f.trial.program.symbols
    return _is_wrong(f) and static and "empty reduction" in _families(f)


def _view_overwritten(f: Finding) -> object:
    return _is_wrong(f, "DataflowUseInplaceCalls") and _calls(f, *_VIEWS)


def _copy_inside_reduction(f: Finding) -> object:
    return _is_wrong(f) and "cache_write" in _steps(f) and "reverse_compute_at" in f.blame


def _squeezed_channel(f: Finding) -> object:
    in_layout = f.kind != "wrong-result" and f.blame == "AlterOpLayout"
    return in_layout and _calls(f, *_CONVOLUTIONS) and _calls(f, "squeeze")


BUGS = {
    "optimised argmin gives -1": Bug(_RELAY, _optimised_argmin),
    "a zero-copy input that is returned is stale": Bug(_RELAY, _zero_copy_input),
    "a zero-copy output behind a reshape fails": Bug(_RELAY, _zero_copy_output),
    "layout rewriting fails on a squeezed channel": Bug(_RELAY, _squeezed_channel),
    "an if whose arms allocate crashes": Bug(_RELAX, _allocating_arms),
    "a product with a broadcast sum is expanded": Bug(_RELAX, _broadcast_sum_expanded),
    "products of one vector cannot be combined": Bug(_RELAX, _vector_products_combined),
    "sign of unsigned numbers does not build": Bug(_RELAX, _unsigned_sign),
    "the extreme of infinities is finite": Bug(_RELAX, _extreme_of_infinities),
    "a scan on a GPU races": Bug(BUILDS[:1], _racing_scan),
    "the value of a match_cast is overwritten": Bug(BUILDS[1:4], _cast_value_overwritten),
    "any permutation is taken for a transpose": Bug(BUILDS[1:4], _permutation_taken_for_transpose),
    "the product of no numbers is not written": Bug(BUILDS[2:4], _empty_product),
    "a view is overwritten in place": Bug(_OLDEST, _view_overwritten),
    "a parallel reduction in te races": Bug(_OLDEST, _parallel_reduction),
    "a copy is moved inside a reduction": Bug(_OLDEST, _copy_inside_reduction),
}


def bugs_of(build: str) -> list[str]:
    return [name for name, bug in BUGS.items() if build in bug.builds]


def build_of(version: str, ir: str) -> str:
    return ".".join(version.split(".")[:2]) + ("" if ir == "relax" else f"-{ir}")


def credit(finding: Finding) -> list[str]:
    build = build_of(finding.environment["tvm"], finding.trial.subject.ir)
    return [name for name in bugs_of(build) if BUGS[name].matches(finding)]
