"""The ways of calling a built Relax program, each by how it departs from the usual one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from generators.graph.program import Program
from oracles.backends.common import executors, versions
from oracles.backends.common.recipe import convention_lines, output_paths
from oracles.config import Config
from oracles.outcome import Unsupported

# These need the kernels inside the executable.
EMBEDDING = ("compiled-mode", "export_library", "rpc")
_ALIGNED = '''\
def aligned(array):
    """A copy at a multiple of 64 bytes, as TVM requires of shared memory."""
    memory = np.empty(array.nbytes + 64, "uint8")
    # TVM asks for these strides of an empty array too, and NumPy would choose others.
    strides = [array.itemsize * int(np.prod(array.shape[at + 1 :])) for at in range(array.ndim)]
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % 64, strides)
    copy[...] = array
    return copy'''

_STATEFUL = (
    'vm.set_input("main", *args)',
    'vm.invoke_stateful("main")',
    'result = vm.get_outputs("main")',
)
_SAVED = (
    'name = f"saved{next(calls)}"',
    'vm.save_function("main", name, *args)',
    "vm[name]()",
    "# Neither that call nor a later save may change what the name stands for.",
    f"zeros = [{versions.TENSOR}(np.zeros_like(array), device) for array in inputs]",
    'vm.save_function("main", f"{name}_later", *zeros)',
    "result = vm[name]()",
)
# A local session speaks the protocol of a remote one, and opens no port.
_REMOTE = (
    "device = session.cpu()",
    'vm = relax.VirtualMachine(session.load_module("library.so"), device)',
)
# As the weights of a language model are shipped and loaded.
_THROUGH_CACHE = (
    "with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):",
    '    named = {f"param_{at}": tensor for at, tensor in enumerate(args)}',
    '    tvmjs.dump_tensor_cache(named, folder, "raw", show_progress=False)',
    '    tvm.get_global_func("vm.builtin.tensor_cache.load")(folder, 1, 0)  # On the CPU.',
    'args = list(tvm.get_global_func("vm.builtin.param_array_from_cache")("param", len(args)))',
    'tvm.get_global_func("vm.builtin.tensor_cache.clear")()',
)


@dataclass(frozen=True)
class Executor:
    # More arguments of `relax.build`.
    keywords: Sequence[str] = ()
    preamble: tuple[str, ...] = ()
    # Between the build and the making of `vm`.
    after_build: Sequence[str] = ()
    # In place of the usual lines that make `vm`.
    machine: Sequence[str] = ()
    # An argument, from `array`.
    tensor: str = f"{versions.TENSOR}(array, device)"
    # They may make `args` anew.
    before_call: Sequence[str] = ()
    # From `args` to `result`.
    invoke: Sequence[str] = ('result = vm["main"](*args)',)
    # After `outputs` is made.
    checks: Sequence[str] = ()


def executor_of(program: Program, config: Config) -> Executor:
    if not config.executor:
        return Executor()
    if config.target != "llvm" or convention_lines(program, config):
        raise Unsupported(f"cannot run {config}")
    own, kept = _named(config.executor), executors.results_unchanged(output_paths(program))
    return replace(
        own,
        after_build=[*own.after_build, executors.NO_RESULTS_YET],
        checks=[*executors.inputs_unchanged("args"), *kept],
    )


def _named(name: str) -> Executor:
    match name:
        case "rerun":
            return Executor()
        case "invoke_stateful":
            return Executor(invoke=_STATEFUL)
        case "save_function":
            counting = ("import itertools", "", "calls = itertools.count()")
            return Executor(preamble=counting, invoke=_SAVED)
        case "rpc":
            upload = 'session.upload(f"{folder}/library.so")'
            return Executor(
                preamble=("import tempfile", "from tvm import rpc"),
                after_build=[
                    "session = rpc.LocalSession()",
                    *executors.exported("executable", upload),
                ],
                machine=_REMOTE,
                invoke=_STATEFUL,
            )
        case "tensor_cache" if versions.HAS_TENSOR_CACHE:
            imports = ("import contextlib", "import tempfile", "from tvm.contrib import tvmjs")
            return Executor(preamble=imports, before_call=_THROUGH_CACHE)
        case "dlpack":
            return Executor(preamble=(_ALIGNED,), tensor=f"{versions.FROM_DLPACK}(aligned(array))")
        case "compiled-mode":
            return Executor(keywords=['exec_mode="compiled"'])
        case "export_library":
            reloaded = executors.exported_and_loaded("executable")
            return Executor(preamble=("import tempfile",), after_build=reloaded)
    raise Unsupported(f"Relax has no executor {name}")
