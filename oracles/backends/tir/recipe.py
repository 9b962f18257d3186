"""The lines that build and run a kernel. The sandbox executes them, and a script holds them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from inspect import isfunction
from typing import Any

import tvm

from generators.core.bounds import Bounded
from generators.core.source import array_source, indented, literal
from generators.core.tensors import Inputs
from generators.kernel.ir import Buffer, Kernel
from oracles.backends.common import plugin, versions
from oracles.backends.common.assertions import assertions
from oracles.backends.common.executors import exported_and_loaded
from oracles.backends.common.recipe import Recipe
from oracles.backends.common.script import announced, precautions, repeated
from oracles.backends.common.targets import for_script, on_device, target_lines
from oracles.backends.tir import asking, source
from oracles.catalogue import tir_passes
from oracles.catalogue.analysers import ANALYSERS
from oracles.catalogue.target_kinds import kind_of
from oracles.config import Config, Step
from oracles.outcome import RUN_CHANGED, Failure, Script, Unsupported

_PACKAGES = tuple(dict.fromkeys((versions.TIR, versions.SCHEDULING)))
# Where both packages have one, only the later one's knows blocks.
*_, _VERIFIER = (x for x in _PACKAGES if hasattr(getattr(tvm, x).analysis, "verify_well_formed"))
# 0.27 has two passes of this name.
_TWICE = "s_tir.StmtSimplify"
BUILD = f"tvm.{'tirx.' * (versions.TIR == 'tirx')}build"
# Between passes a pragma names its loop's variable before the loop, which the check rejects.
_PARSED = "(lambda mod: tvm.script.from_source(mod.script(), check_well_formed=False))"
_SAMPLED = f'''\
import contextlib
import sys
from unittest import mock

from tvm{"" if versions.SCHEDULING == "tir" else ".s_tir"} import meta_schedule


def sampled(mod, seed):
    """One of the schedules that MetaSchedule would measure."""
    cpu = tvm.target.Target({{"kind": "llvm", "num-cores": 2}})
    rules = meta_schedule.space_generator.PostOrderApply(mutator_probs={{}})
    # It would import the intrinsics of every other processor, which takes many seconds.
    with mock.patch.dict(sys.modules, {{"tvm.{versions.SCHEDULING}.tensor_intrin": tvm}}):
        context = meta_schedule.TuneContext(
            mod, target=cpu, space_generator=rules, rand_state=seed, num_threads=1
        )
    try:
        spaces = context.generate_design_space()
    except tvm.{versions.SCHEDULING}.ScheduleError as error:
        # It says that no schedule can take this kernel.
        if "is not a stage pipeline" in str(error):
            return mod
        raise
    sch = spaces[seed % len(spaces)]
    sch.enter_postproc()
    # A search drops a candidate that one of these rejects, in either way.
    with contextlib.suppress(tvm.{versions.SCHEDULING}.ScheduleError):
        if all(step.apply(sch) for step in context.space_generator.postprocs):
            return sch.mod
    return mod
'''
_GUARD = f'''\
import ctypes
import mmap


def guarded(array, at_end, is_output):
    """A tensor among bytes that no kernel may change, at one end of pages that none may leave."""
    page, size = mmap.PAGESIZE, array.nbytes
    pages = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), "uint8")
    room = pages[page:-page]
    start = (len(room) - size) // 64 * 64 if at_end else 0
    room[:] = byte = 91 + is_output  # Or a copy past two ends would change nothing.
    room[start : start + size] = np.frombuffer(array.tobytes(), "uint8")
    for fence in (pages, pages[-page:]):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0)
    around.extend([(room[:start], byte), (room[start + size :], byte)])
    return {versions.FROM_DLPACK}(room[start:])._create_view(array.shape, array.dtype.name)
'''


def name_of(info_name: str) -> str:
    """Ours for a pass that is running."""
    short = info_name if info_name == _TWICE else info_name.rpartition(".")[2]
    return tir_passes.ALIASES.get(short, short)


@cache
def _transforms() -> dict[str, str]:
    """The source of each pass that this TVM has, by our name."""
    found = {}
    for package in reversed(_PACKAGES):
        module = getattr(tvm, package).transform.transform
        for name, value in vars(module).items():
            own = isfunction(value) and value.__module__ == module.__name__
            if own and name[0].isupper():
                found[name_of(f"{package}.{name}")] = f"tvm.{package}.transform.{name}"
    return found


def passes() -> tuple[str, ...]:
    return tuple(_transforms())


def pass_source(step: Step) -> str:
    """Of a function from a module to a module."""
    if step.name == tir_passes.ROUND_TRIP:
        return _PARSED
    if step.name == tir_passes.META_SCHEDULE:
        return f"(lambda mod: sampled(mod, {int(dict(step.args).get('seed', 1))}))"
    if step.name in plugin.PASSES:
        return f"PASSES[{literal(step.name)}]()"
    if step.name not in tir_passes.PASSES or step.name not in _transforms():
        raise Unsupported(f"neither this TVM nor the plugin has the pass {step.name}")
    return f"{_transforms()[step.name]}()"


def preamble_for(step: Step) -> list[str]:
    if step.name in ANALYSERS:
        return [asking.definition(step.name)]
    return [_SAMPLED] * (step.name == tir_passes.META_SCHEDULE)


def _options(config: Config) -> dict[str, Any]:
    known = {name_of(str(key)): str(key) for key in tvm.transform.PassContext.list_configs()}
    options: dict[str, Any] = {}
    for step in config.options:
        name, _, key = step.name.partition(".")
        if name not in known:
            raise Unsupported(f"this TVM has no option {name}")
        value = dict(step.args)["value"]
        options[known[name]] = {**options.get(known[name], {}), key: value} if key else value
    return options


def _adding(step: Step, state: str) -> list[str]:
    """An instrument that runs one more pass in the middle of the build."""
    info = f"{_transforms()[state].split('.')[1]}.{state}"
    return [
        "@tvm.instrument.pass_instrument",
        "class AddPass:",
        "    def run_after_pass(self, mod, info):",
        f"        if info.name == {literal(info)}:",
        f'            mod["main"] = {pass_source(step)}(mod.clone())["main"]',
        "",
    ]


def _verified(applied: str) -> list[str]:
    """TVM may complete a kernel wrongly as it is written, which is no fault of the pass."""
    verify = f"tvm.{_VERIFIER}.analysis.verify_well_formed"
    before = f"was_well_formed = {verify}(mod, assert_mode=False)"
    # A `prim_func_pass` that returns nothing deletes its function.
    return [before, applied, 'kernel = mod["main"]', f"{verify}(mod, assert_mode=was_well_formed)"]


def lines_before(config: Config, schedule: Sequence[str]) -> list[str]:
    """What is done to `mod` as it was written."""
    lines = []
    if schedule:
        lines += [
            "def schedule(kernel):",
            *indented(schedule),
            "",
            "# To refuse the schedule is no bug.",
            "try:",
            '    mod["main"] = schedule(mod["main"])',
            f"except tvm.{versions.SCHEDULING}.ScheduleError:",
            "    pass",
        ]
    for step in tir_passes.added(config):
        if tir_passes.state_of(step) == tir_passes.WRITTEN and step.name not in ANALYSERS:
            applied = f"mod = {pass_source(step)}(mod)"
            lines += _verified(applied) if tir_passes.is_plugins(step.name) else [applied]
    return lines


def lines_around(config: Config, line: str, instruments: Sequence[str] = ()) -> list[str]:
    """A line that builds, under the configuration's options and with its later pass.

    That pass's instrument comes behind the first of the others.
    """
    lines, given = [], list(instruments)
    for step in tir_passes.added(config):
        if state := tir_passes.state_of(step):
            lines, given = _adding(step, state), [*given[:1], "AddPass()", *given[1:]]
    arguments = [f"config={literal(_options(config))}"] if config.options else []
    arguments += [f"instruments=[{', '.join(given)}]"] * bool(given)
    context = f"with tvm.transform.PassContext({', '.join(arguments)}):"
    return [*lines, context, f"    {line}"] if arguments else [line]


def _call(kernel: Kernel, config: Config) -> list[str]:
    guarded = f"guarded(x, at_end, at in {kernel.outputs})"
    tensor = guarded if config.guarded else f"{versions.TENSOR}(x)"
    scalars = [at for at, param in enumerate(kernel.params) if not isinstance(param, Buffer)]
    made = f"{tensor} for {'at, x in enumerate(inputs)' if config.guarded else 'x in inputs'}"
    if scalars:
        made = f"x.item() if at in {scalars} else {tensor} for at, x in enumerate(inputs)"
    lines = [f"args = [{made}]", 'built["main"](*args)']
    if config.guarded:
        read = [at for at in range(len(kernel.params)) if at not in (*kernel.outputs, *scalars)]
        kept = f"all(args[at].numpy().tobytes() == inputs[at].tobytes() for at in {read})"
        each = indented([*lines, "calls.append(args)"])
        lines = ["around, calls = [], []", "for at_end in (False, True):", *each]
        lines += ["args = calls[0]  # The second may find its results left in the temporaries."]
        untouched = "all((x == byte).all() for x, byte in around)"
        lines += [f'assert {untouched}, "{RUN_CHANGED} memory beside a tensor"']
        lines += [f'assert {kept}, "{RUN_CHANGED} an input"'] * bool(read)
    # Some releases give the bits of a bfloat16 as an integer.
    view = "" if versions.HAS_NARROW_FLOATS else ".view(inputs[at].dtype)"
    return [*lines, f"outputs = [args[at].numpy(){view} for at in {kernel.outputs}]"]


def recipe(kernel: Kernel, config: Config, stock: bool, instruments: Sequence[str] = ()) -> Recipe:
    """From `mod` once `lines_before` have run."""
    build = [target_lines(config)[0]]
    build += lines_around(config, f"built = {BUILD}(mod, target=target)", instruments)
    preamble = [_GUARD] * config.guarded
    if kind_of(config.target) == "c":
        preamble.append("import tempfile")
        build += exported_and_loaded("built")
    return on_device(Recipe(build, _call(kernel, config), tuple(preamble)), config, stock)


def write(
    kernel: Kernel,
    config: Config,
    schedule: Sequence[str],
    input_sets: Sequence[Inputs],
    expected: Sequence[Bounded],
    failure: Failure,
    repeats: int,
) -> Script:
    """Run on each input set in turn, `repeats` times, and check the outputs of the last."""
    own = recipe(kernel, for_script(config, failure), True)
    *earlier, inputs = input_sets
    runs = announced("run", failure)
    for given in (*earlier, inputs):
        arrays = (f"{array_source(given[name])},  # {name}" for name in kernel.names)
        runs += ["inputs = [", *indented("\n".join(arrays).split("\n")), "]", *own.call]
    runs += ["", *assertions(expected)]
    runs = repeated(runs, repeats)
    body = [
        "mod = Module",
        *announced("build", failure),
        *lines_before(config, schedule),
        *own.build,
    ]
    helpers = [line for step in tir_passes.added(config) for line in preamble_for(step)]
    # A fix may let it build, and miscompile it.
    ran = own.call and (failure.stage != "build" or not all(x.unjudged.all() for x in expected))
    analyser = tir_passes.analyser_in(config)
    return Script(
        imports="\n".join(source.IMPORTS),
        preamble="\n".join([*helpers, *own.preamble, *precautions(failure)]).strip("\n"),
        module=source.script(asking.asking(kernel, analyser) if analyser else kernel),
        body="\n".join([*body, "", *runs] if ran else body),
    )
