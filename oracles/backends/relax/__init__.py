"""Writes, builds and reads Relax."""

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
TRAITS = Traits(
    lambda _program: _EXECUTORS,
    with_level="relax.get_default_pipeline",
    exposes_kernels=True,
    is_tvmscript=True,
    syntax="python",
)
