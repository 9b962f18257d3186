"""The functions of `api.Tvm`, in the process that holds TVM."""

# ruff: noqa: F401
from typing import TYPE_CHECKING

from oracles.backends.common.script import write as write_script
from oracles.backends.common.script_trial import run as run_script
from oracles.backends.fast.builds import build, forget
from oracles.backends.fast.codegen import is_available as has_quick_codegen
from oracles.backends.fast.interests import interest_of, path_through
from oracles.backends.importers.interpreting import interpreted
from oracles.backends.importers.opening import read as read_model
from oracles.backends.importers.written import as_text as model_as_text
from oracles.backends.probe import abort, describe, examine_device, self_test
from oracles.backends.provenance import is_published_wheel
from oracles.backends.tir.kernels import is_refused_elsewhere, nest_after, nests

if TYPE_CHECKING:
    from oracles.backends import api, service

    _: api.Tvm = service
