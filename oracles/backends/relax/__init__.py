"""Writes, builds and reads Relax."""

from generators.graph.program import Program
from oracles.backends.traits import Traits

# Those that compile or link all of a program anew come less often.
_EXECUTORS = {
    "rerun": 1.0,
    "invoke_stateful": 0.6,
    "dlpack": 0.6,
    "save_function": 0.3,
    "tensor_cache": 0.2,
    "compiled-mode": 0.4,
    "export_library": 0.1,
    "rpc": 0.06,
}


def prepared_by(program: Program) -> str:
    return "LambdaLift" * any(call.region.kind in ("local", "closure") for call in program.calls)


TRAITS = Traits(
    lambda _program: _EXECUTORS,
    with_level="relax.get_default_pipeline",
    prepared_by=prepared_by,
    exposes_kernels=True,
    is_tvmscript=True,
    syntax="python",
)
