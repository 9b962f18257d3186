"""`relax.build`, but each kernel is compiled once a process. The lowering is TVM's own.

The VM looks a kernel up by name when it is made, last of all among the global functions. So the
executable is linked with no kernels, and the compiled ones are registered under its names for them.
"""

from __future__ import annotations

import inspect
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax
from tvm.relax import vm_build

from oracles import catalogue
from oracles.backends import versions

_MAX_KERNELS = 3000
_STOCK_PIPELINE = inspect.signature(relax.build).parameters[versions.PIPELINE_KEYWORD].default
# These name or classify a kernel, and do not change its code.
_LABELS = ("global_symbol", "op_pattern")

_kernels: OrderedDict[tuple[int, str], tuple[Any, Any]] = OrderedDict()


@dataclass(frozen=True)
class Lowered:
    module: Any
    # All else that decides the machine code: the target, and the options of the `PassContext`.
    setting: str

    @property
    def kernels(self) -> dict[str, Any]:
        functions = self.module.functions.items()
        return {
            str(function.attrs.get("global_symbol", name.name_hint)): function
            for name, function in functions
            if isinstance(function, versions.PrimFunc)
        }

    def is_same_code(self, other: Lowered) -> bool:
        same_setting = self.setting == other.setting or not self.kernels
        return same_setting and bool(versions.structural_equal(self.module, other.module))


def lower(module: Any, target: Any, **keywords: Any) -> Lowered:
    pipeline = keywords.get(versions.PIPELINE_KEYWORD) or relax.get_pipeline(_STOCK_PIPELINE)
    context = tvm.transform.PassContext.current()
    # Relax's own passes have had their say once the module is lowered.
    disabled = [name for name in context.disabled_pass if name not in catalogue.PASSES["relax"]]
    with target:
        return Lowered(pipeline(module), f"{target} {context.config} {disabled}")


def link(lowered: Lowered, target: Any) -> Any:
    missing = {}
    for name, kernel in lowered.kernels.items():
        for label in _LABELS:
            kernel = kernel.without_attr(label)
        key = (versions.structural_hash(kernel), lowered.setting)
        if key in _kernels and versions.structural_equal(_kernels[key][0], kernel):
            _kernels.move_to_end(key)
            versions.register_function(name, _kernels[key][1], override=True)
        else:
            missing[name] = (key, kernel)
    if missing:
        named = {name: k.with_attr("global_symbol", name) for name, (_, k) in missing.items()}
        library = versions.build_kernels(tvm.IRModule(named), target)
        for name, (key, kernel) in missing.items():
            _kernels[key] = (kernel, library[name])
            versions.register_function(name, library[name], override=True)
    while len(_kernels) > _MAX_KERNELS:
        _kernels.popitem(last=False)
    builder = relax.ExecBuilder()
    vm_build._vmcodegen(builder, lowered.module, "bytecode")
    return vm_build._vmlink(builder, target)
