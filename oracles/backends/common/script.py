"""Writes a recipe as a script that needs only TVM and NumPy."""

from __future__ import annotations

import re
from collections.abc import Sequence

from generators.core.bounds import Bounded
from generators.core.source import array_source, indented
from generators.core.tensors import Inputs
from generators.graph.program import Program
from oracles.backends.common import versions
from oracles.backends.common.assertions import assertions
from oracles.backends.common.endings import STAGE
from oracles.backends.common.modules import INTERFACE_CHANGED, TYPE_CHANGED
from oracles.backends.common.recipe import backend, output_paths, pass_line
from oracles.backends.common.targets import for_script, recipe_for
from oracles.config import Config
from oracles.outcome import (
    NOT_EVERY_TIME,
    REPEATING,
    RUN_CHANGED,
    RUNAWAY,
    WRONG_ADJOINT,
    Failure,
    Script,
)

_HANG_SECONDS = 60
# As `difference` words it. Relay's graph executor gives a list of outputs, and no tuple.
_MISCOUNTED = re.compile(r"\d+ outputs where")
_MEMORY_LIMIT = (
    "import resource",
    "",
    "# Fail before it takes all of the machine's memory.",
    "resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))",
)
_STATES = '''\
def states(tensor_type, fields, shape, dtype):
    """Whether that field of a type fits such a tensor. A dim that is no number fits any size."""
    for at in fields:
        if at >= len(getattr(tensor_type, "fields", ())):
            return False
        tensor_type = tensor_type.fields[at]
    if hasattr(tensor_type, "fields"):
        return False
    dims = getattr(tensor_type.shape, "values", tensor_type.shape)
    dims = shape if dims is None else dims
    sizes = [x.value if type(x).__name__ == "IntImm" else size for x, size in zip(dims, shape)]
    stated = str(getattr(tensor_type.dtype, "dtype", tensor_type.dtype))
    return (len(dims), sizes, stated) == (len(shape), shape, dtype)'''


def announced(stage: str, failure: Failure) -> list[str]:
    silent = failure.kind in ("crash", "hang")
    return [f'print("{STAGE}{stage}", file=sys.stderr)'] if silent else []


def precautions(failure: Failure) -> list[str]:
    """The first lines of a script that may hang, crash or take all memory."""
    preamble: list[str] = []
    if failure.kind == "hang":
        preamble += ["import faulthandler", "", "# Fail, and show where, if it does not end."]
        preamble += [f"faulthandler.dump_traceback_later({_HANG_SECONDS}, exit=True)"]
    preamble += _MEMORY_LIMIT if failure.message.startswith(RUNAWAY) else ()
    # TVM's `sys.excepthook` prints only a note in place of such an error.
    is_hidden = failure.message.startswith("DiagnosticError")
    if is_hidden or (failure.kind, failure.stage) == ("internal-error", "construct"):
        preamble += [
            "import os",
            "",
            'os.environ["TVM_BACKTRACE"] = "1"  # or TVMScript hides its error',
        ]
    if first := announced("construct", failure):
        preamble += ["import sys", "", *first]
    return preamble


def in_current_api(lines: Sequence[str]) -> list[str]:
    """`tvm.compile` hands a Relax module to `relax.build`, with all but `exec_mode`."""
    if not versions.HAS_COMPILE:
        return list(lines)
    return [x if "exec_mode" in x else x.replace("= relax.build(", "= tvm.compile(") for x in lines]


def repeated(lines: list[str], repeats: int) -> list[str]:
    loop = [NOT_EVERY_TIME, f"{REPEATING}({repeats}):"]
    return [*loop, *indented("\n".join(lines).split("\n"))] if repeats > 1 else lines


def write(
    program: Program,
    config: Config,
    input_sets: Sequence[Inputs],
    expected: Sequence[Bounded],
    failure: Failure,
    repeats: int,
) -> Script:
    """Run on each input set in turn, `repeats` times, and check the outputs of the last."""
    ir = backend(config.ir)
    source, recipe = ir.source(program), recipe_for(program, for_script(config, failure), True)
    preamble = [*recipe.preamble, *precautions(failure)]
    arrays = [f"{name} = {array_source(array)}" for name, array in source.arrays.items()]
    *earlier, inputs = input_sets
    names = [param.name for param in program.params]
    body = [*(f"{name} = {array_source(inputs[name])}" for name in names), "", "mod = Module"]
    if (failure.kind, failure.stage) == ("invalid-ir", "construct"):
        for path, output in zip(output_paths(program), expected, strict=True):
            stated = f"{ir.RESULT_TYPE}{path.replace('[', '.fields[')}.shape.values"
            body.append(f"shape = [int(dim) for dim in {stated}]")
            body.append(f'assert shape == {list(output.shape)}, f"the inferred shape is {{shape}}"')
    body += announced("pass", failure) if config.passes else []
    for step in config.passes:
        body.append(pass_line(program, config.ir, step))
        body += [ir.ASSERT_WELL_FORMED] if failure.kind == "invalid-ir" else []
    if failure.message == INTERFACE_CHANGED:
        body += [
            f"before = {ir.INTERFACE.format('Module')}",
            f"after = {ir.INTERFACE.format('mod')}",
        ]
        body.append(f'assert before == after, "{INTERFACE_CHANGED}"')
    if failure.message.startswith(TYPE_CHANGED):
        preamble.append(_STATES)
        body.append(f"result_type = {ir.RESULT_TYPE}")
        for path, output in zip(output_paths(program), expected, strict=True):
            stated = f"result_type, {[int(at) for at in re.findall('[0-9]+', path)]}"
            right = f'{list(output.shape)}, "{output.dtype}"'
            body.append(f'assert states({stated}, {right}), "{TYPE_CHANGED}"')
    body += [*announced("build", failure), *in_current_api(recipe.build)]
    runs = announced("run", failure)
    for other in earlier:
        runs += [f"inputs = [{', '.join(array_source(other[n]) for n in names)}]", *recipe.call]
    runs += [f"inputs = [{', '.join(names)}]", *recipe.call]
    runs += recipe.checks if failure.message.startswith((RUN_CHANGED, WRONG_ADJOINT)) else ()
    runs += [f"assert len(outputs) == {len(expected)}"] * bool(_MISCOUNTED.match(failure.message))
    runs += ["", *assertions(expected)]
    runs = repeated(runs, repeats)
    return Script(
        imports="\n".join(ir.IMPORTS),
        preamble="\n".join(preamble),
        module="\n\n\n".join(filter(None, ["\n".join(arrays), source.text])),
        body="\n".join([*body, "", *runs] if recipe.call else body).strip("\n"),
    )
