"""Writes, builds and reads Relay."""

from oracles.backends.relay.allowance import relay_allowance
from oracles.backends.traits import Traits
from oracles.catalogue.relay_passes import DEFAULT_LEVEL, PIPELINE, needs_vm

_OF_THE_VM = {"vm": 0.4, "interpreter": 0.25}
_ZERO_COPY = {"set_input_zero_copy": 0.7, "set_output_zero_copy": 0.7}
_OF_THE_GRAPH = _ZERO_COPY | _OF_THE_VM | {"rerun": 0.2, "export_library": 0.1}

TRAITS = Traits(
    lambda program: _OF_THE_VM if needs_vm(program) else _OF_THE_GRAPH,
    symbolic_executor="vm",
    allowance=relay_allowance,
    exact_level=3,
    besides_level_0="1 in the VM",
    default_level=DEFAULT_LEVEL,
    pipeline=PIPELINE,
    # The last two are never added to a build, so this is the one cheap way to see them fail.
    rehearsal=("SimplifyInference", "CanonicalizeOps", "Legalize", "AlterOpLayout"),
)
