"""`relax.build`, but each kernel is compiled once a process. The lowering is TVM's own.

The VM looks a kernel up by name when it is made, last of all among the global functions. So the
executable is linked with no kernels, and the compiled ones are registered under its names for them.
"""

from __future__ import annotations

import inspect
import re
import tempfile
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax
from tvm.relax import vm_build

from oracles import catalogue
from oracles.backends.common import versions
from oracles.backends.fast.codegen import quick_target
from oracles.backends.fast.kernel_arguments import checked, signature_of

# Programs share few kernels, and each holds on to its whole LLVM module.
_MAX_KERNELS = 200
_STOCK_PIPELINE = inspect.signature(relax.build).parameters[versions.PIPELINE_KEYWORD].default
# These name or classify a kernel, and do not change its code.
_LABELS = ("global_symbol", "op_pattern")

# The cache needs these private functions. Without them every build is the stock one.
IS_AVAILABLE = hasattr(vm_build, "_vmcodegen") and hasattr(vm_build, "_vmlink")

_kernels: OrderedDict[tuple[int, str, str, int, bool], tuple[Any, Any]] = OrderedDict()
_registered: list[str] = []


@dataclass(frozen=True)
class Lowered:
    module: Any
    # All else that decides the machine code: the target, and the options of the `PassContext`.
    target: Any
    options: str

    @property
    def kernels(self) -> dict[str, Any]:
        functions = self.module.functions.items()
        return {
            str(function.attrs.get("global_symbol", name.name_hint)): function
            for name, function in functions
            if isinstance(function, versions.PrimFunc)
        }

    def is_same_code(self, other: Lowered) -> bool:
        same = (str(self.target), self.options) == (str(other.target), other.options)
        comparable = same or not self.kernels
        return comparable and versions.is_exactly_equal(self.module, other.module)

    def has_kernels_beyond(self, other: Lowered) -> bool:
        ours, theirs = (
            {versions.structural_hash(_bare(kernel)) for kernel in each.kernels.values()}
            for each in (self, other)
        )
        return not ours <= theirs


def _bare(kernel: Any) -> Any:
    for label in _LABELS:
        kernel = kernel.without_attr(label)
    return kernel


def lower(module: Any, target: Any, **keywords: Any) -> Lowered:
    pipeline = keywords.get(versions.PIPELINE_KEYWORD) or relax.get_pipeline(_STOCK_PIPELINE)
    context = tvm.transform.PassContext.current()
    # Relax's own passes have had their say once the module is lowered.
    disabled = [name for name in context.disabled_pass if name not in catalogue.PASSES["relax"]]
    with target:
        return Lowered(pipeline(module), target, f"{context.config} {disabled}")


def _without_asserts() -> Any:
    context = tvm.transform.PassContext.current()
    return tvm.transform.PassContext(
        opt_level=context.opt_level,
        required_pass=list(context.required_pass),
        disabled_pass=list(context.disabled_pass),
        config={**context.config, f"{versions.TIR}.disable_assert": True},
    )


def _compile(kernels: dict[str, Any], target: Any) -> dict[str, Any]:
    if not kernels:
        return {}
    named = {name: kernel.with_attr("global_symbol", name) for name, kernel in kernels.items()}
    library = versions.build_kernels(tvm.IRModule(named), target)
    return {name: library[name] for name in kernels}


def _compile_without_asserts(kernels: dict[str, Any], target: Any) -> dict[str, Any]:
    """Most of a small kernel's code asserts the shapes and dtypes of its arguments. Where it can,
    Python checks them instead."""
    signatures = {name: signature_of(kernel) for name, kernel in kernels.items()}
    functions = _compile({name: k for name, k in kernels.items() if not signatures[name]}, target)
    with _without_asserts():
        bare = _compile({name: k for name, k in kernels.items() if signatures[name]}, target)
    return functions | {name: checked(f, signatures[name] or []) for name, f in bare.items()}


def _absent(*_args: Any) -> None:
    raise LookupError("the executable has no such kernel")


def _register(functions: dict[str, Any]) -> None:
    """In place of the last executable's, whose code would otherwise never be freed."""
    for name, function in (dict.fromkeys(_registered, _absent) | functions).items():
        versions.register_function(name, function, override=True)
    _registered[:] = functions


def _saved_and_loaded(bytecode: Any) -> Any:
    """The stock build of a program with no kernels is exported, constants and all, to be run."""
    with tempfile.NamedTemporaryFile() as file:
        getattr(bytecode, versions.SAVE_MODULE)(file.name, "ro")
        return tvm.get_global_func("relax.ExecutableLoadFromFile")(file.name)


def link(lowered: Lowered, no_asserts: bool, quick: bool) -> Any:
    """With `no_asserts` it compiles in half the time, and errors in a run are not in TVM's words.

    A `quick` build leaves out LLVM's optimiser.
    """
    target = (quick and quick_target()) or lowered.target
    # A pass on kernels may run only from some level on, and a quick target states none.
    level = int(tvm.transform.PassContext.current().opt_level)
    setting = (str(target), lowered.options, level, no_asserts)
    builder = relax.ExecBuilder()
    vm_build._vmcodegen(builder, lowered.module, "bytecode")
    executable = vm_build._vmlink(builder, lowered.target)
    # A reshape that has become a view leaves its kernel behind.
    called = set(re.findall(r"[\w.]+", executable.stats()))
    functions, missing, keys = {}, {}, {}
    for name, labelled in lowered.kernels.items():
        if no_asserts and name.isidentifier() and name not in called:
            continue
        kernel = _bare(labelled)
        key = keys[name] = (versions.structural_hash(kernel), *setting)
        if key in _kernels and versions.structural_equal(_kernels[key][0], kernel):
            _kernels.move_to_end(key)
            functions[name] = _kernels[key][1]
        else:
            missing[name] = kernel
    compile_ = _compile_without_asserts if no_asserts else _compile
    for name, function in compile_(missing, target).items():
        functions[name] = function
        _kernels[keys[name]] = (missing[name], function)
    _register(functions)
    while len(_kernels) > _MAX_KERNELS:
        _kernels.popitem(last=False)
    # Given the executable, the VM would run a C compiler on the empty library inside it.
    return executable.mod if lowered.kernels else _saved_and_loaded(executable.mod)
