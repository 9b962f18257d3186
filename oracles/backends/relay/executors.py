"""The ways of calling a Relay program, each made from the recipe of the graph executor or VM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from generators.core.source import literal
from generators.graph.program import Program
from oracles.backends.common import executors
from oracles.backends.common.recipe import Recipe, in_context, output_paths, outputs_lines
from oracles.backends.common.targets import target_lines
from oracles.config import Config
from oracles.outcome import Unsupported

# TVM allocates these, so they are aligned as zero-copy binding requires.
_TENSORS = "args = [tvm.nd.array(array, device) for array in inputs]"
# Memory that is never written could hold the right values by chance, left from another run.
_STALE = "np.full(tensor.shape, 99, tensor.dtype)"
_GRAPH_OUTPUTS = "[executor.get_output(i) for i in range(executor.get_num_outputs())]"


def _names(program: Program) -> str:
    return literal([param.name for param in program.params])


def _vm(usual: Recipe, program: Program, _config: Config) -> Recipe:
    call = [
        _TENSORS,
        f"result = vm.run(**dict(zip({_names(program)}, args)))",
        *outputs_lines(program),
        *executors.inputs_unchanged("args"),
        *executors.results_unchanged(output_paths(program)),
    ]
    return replace(usual, build=[*usual.build, executors.NO_RESULTS_YET], call=call)


def _interpreter(_usual: Recipe, program: Program, config: Config) -> Recipe:
    making = 'function = relay.create_executor("debug", mod, device, target).evaluate()'
    # The interpreter has no levels: it needs the few passes that it runs.
    build = [*target_lines(config), *in_context(replace(config, level=None), [making])]
    return Recipe(build, ["result = function(*inputs)", *outputs_lines(program)])


def _rerun(usual: Recipe, _program: Program, _config: Config) -> Recipe:
    """Inputs stay set, so a run that overwrites one spoils the next."""
    return replace(usual, call=[*usual.call[:-1], "executor.run()", usual.call[-1]])


def _set_input_zero_copy(usual: Recipe, program: Program, _config: Config) -> Recipe:
    stale = [
        "# Mark the executor's own input buffers, which should not be read from now on.",
        f"for tensor in filter(None, map(executor.get_input, {_names(program)})):",
        f"    tensor.copyfrom({_STALE})",
    ]
    call = [
        _TENSORS,
        f"executor.set_input_zero_copy(**dict(zip({_names(program)}, args)))",
        "executor.run()",
        usual.call[-1],
        *executors.inputs_unchanged("args"),
    ]
    return replace(usual, build=[*usual.build, *stale], call=call)


def _set_output_zero_copy(usual: Recipe, _program: Program, _config: Config) -> Recipe:
    call = [
        f"tensors = {_GRAPH_OUTPUTS}",
        f"results = [tvm.nd.array({_STALE}, device) for tensor in tensors]",
        "for index, result in enumerate(results):",
        "    executor.set_output_zero_copy(index, result)",
        *usual.call[:-1],
        "outputs = [result.numpy() for result in results]",
    ]
    return replace(usual, call=call)


def _export_library(usual: Recipe, _program: Program, _config: Config) -> Recipe:
    *building, starting = usual.build
    build = [*building, *executors.exported_and_loaded("library"), starting]
    return Recipe(build, usual.call, (*usual.preamble, "import tempfile"))


_OF_THE_GRAPH: dict[str, Callable[[Recipe, Program, Config], Recipe]] = {
    "interpreter": _interpreter,
    "rerun": _rerun,
    "set_input_zero_copy": _set_input_zero_copy,
    "set_output_zero_copy": _set_output_zero_copy,
    "export_library": _export_library,
}
_OF_THE_VM = {"vm": _vm, "interpreter": _interpreter}


def varied(usual: Recipe, program: Program, config: Config, vm: bool) -> Recipe:
    """The last line of `usual.build` starts the executor, and that of `usual.call` reads it."""
    if not config.executor:
        return usual
    vary = (_OF_THE_VM if vm else _OF_THE_GRAPH).get(config.executor)
    if vary is None or config.target != "llvm":
        raise Unsupported(f"cannot run {config}")
    return vary(usual, program, config)
