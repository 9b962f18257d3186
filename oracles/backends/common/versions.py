"""Every difference between TVM's releases, each found by probing and not by version number."""

from __future__ import annotations

import importlib.util
import inspect
from typing import Any

import tvm
from tvm import relax

from generators.core import dtypes
from oracles.outcome import Unsupported

# The package of the loop-level IR, which also prefixes its `PassContext` options.
TIR = "tirx" if hasattr(tvm, "tirx") else "tir"

# Source for what the scripts need.
TENSOR = "tvm.runtime.tensor" if hasattr(tvm.runtime, "tensor") else "tvm.nd.array"
FROM_DLPACK = f"{TENSOR.rpartition('.')[0]}.from_dlpack"
PIPELINE_KEYWORD = (
    "relax_pipeline"
    if "relax_pipeline" in inspect.signature(relax.build).parameters
    else "pipeline"
)
FUSING_PIPELINE = (
    "relax.get_default_pipeline(target)"
    if hasattr(relax, "get_default_pipeline")
    else "tvm.transform.Sequential([relax.backend.DispatchSortScan(), "
    'relax.get_pipeline("zero"), relax.get_pipeline("default_build")])'
)
HAS_COMPILE = hasattr(tvm, "compile")
HAS_TARGET_PIPELINES = hasattr(relax, "get_default_pipeline")
IMPORT_DLIGHT = (
    f"from {'tvm' if importlib.util.find_spec('tvm.dlight') else 'tvm.s_tir'} import dlight"
)
REGISTER = f"tvm.register_{'global_func' if hasattr(tvm, 'register_global_func') else 'func'}"
# Newer releases raise and say why. Older ones only answer.
ASSERT_WELL_FORMED = (
    "relax.analysis.well_formed(mod)"
    if hasattr(relax.analysis, "check_well_formed")
    else 'assert relax.analysis.well_formed(mod), "the module is not well formed"'
)

# The grammar's typing rules are those of the newest Relax. What an older one rejects, it lacks.
IS_GRAMMARS_RELAX = not hasattr(relax, "Constant")

_ffi = tvm._ffi if hasattr(tvm, "_ffi") else importlib.import_module("tvm_ffi")
# It marks a refusal, and tvm_ffi would make it a RuntimeError on its way out of a pass.
_ffi.register_error("NotImplementedError", NotImplementedError)
register_function = getattr(_ffi, "register_global_func", None) or _ffi.register_func
structural_equal = getattr(tvm.ir, "structural_equal", None) or _ffi.structural_equal
structural_hash = getattr(tvm.ir, "structural_hash", None) or _ffi.structural_hash
_ITEM = tvm.get_global_func(f"{'runtime' if hasattr(tvm, '_ffi') else 'ffi'}.ArrayGetItem")
_HAS_STRUCT_INFO = hasattr(relax, "TensorStructInfo")
RESULT_TYPE = "ret_struct_info" if _HAS_STRUCT_INFO else "ret_ty"
TYPE_ARGUMENTS = "sinfo_args" if _HAS_STRUCT_INFO else "ty_args"
_HAS_CHANDLE = hasattr(relax.Var, "__chandle__")
# The older foreign function interface cannot hand a dtype to a Python function.
PASSES_DTYPES_TO_PYTHON = _HAS_CHANDLE
AnyType = relax.ObjectStructInfo if _HAS_STRUCT_INFO else relax.ObjectType
Shape = getattr(_ffi, "Shape", None) or tvm.runtime.ShapeTuple
Symbol = getattr(tvm, TIR).Var
PrimFunc = getattr(tvm, TIR).PrimFunc

# The package of TensorIR's schedules.
SCHEDULING = "s_tir" if importlib.util.find_spec("tvm.s_tir") else "tir"
# The package of the integer analysers.
ANALYSIS = "sym" if importlib.util.find_spec("tvm.sym") else "arith"
GET_BLOCK = "get_sblock" if SCHEDULING == "s_tir" else "get_block"
# Before this, bfloat16 arrays came and went as integers, and float8 had other names.
HAS_NARROW_FLOATS = hasattr(tvm.runtime, "tensor")
DTYPES = dtypes.ALL if HAS_NARROW_FLOATS else dtypes.WITHOUT_FLOAT8
HAS_TENSOR_CACHE = bool(tvm.get_global_func("vm.builtin.tensor_cache.load", allow_missing=True))
SAVE_MODULE = "write_to_file" if hasattr(tvm.runtime.Module, "write_to_file") else "save"
HAS_TE_SCHEDULES = hasattr(tvm.te, "create_schedule")


def printer_of(ir: str) -> str:
    """The folder of TVM's source that prints Relax or TIR as TVMScript."""
    package = TIR if ir == "tir" else ir
    return f"src/script/printer/{package}/" if TIR == "tir" else f"src/{package}/script/printer/"


def buffer_in(region: Any) -> Any:
    """Of a block's read or write."""
    return region.source if hasattr(region, "source") else region.buffer


def is_parameter(region: Any, kernel: Any) -> bool:
    """Whether a block's read or write is of one of the kernel's own arguments."""
    buffer = buffer_in(region)
    parameters = kernel.buffer_map.values() if hasattr(kernel, "buffer_map") else kernel.params
    return any(buffer.same_as(parameter) for parameter in parameters)


def address(node: Any) -> int:
    """The same for every Python object that stands for one of TVM's."""
    return node.__chandle__() if _HAS_CHANDLE else node.handle.value  # type: ignore[no-any-return]


def items(array: Any) -> list[Any]:
    """`list(array)`, without its checks of each index in Python."""
    return [_ITEM(array, index) for index in range(len(array))]


def is_equal(first: Any, second: Any) -> bool:
    return address(first) == address(second) or bool(structural_equal(first, second))


def is_exactly_equal(first: Any, second: Any) -> bool:
    """Under the older foreign function interface, floats within 1e-9 are structurally equal."""
    return bool(structural_equal(first, second)) and (
        _HAS_CHANDLE or structural_hash(first) == structural_hash(second)
    )


def is_unchanged(before: Any, after: Any) -> bool:
    """For instruments, which must not raise. What Relay has lowered cannot be compared."""
    try:
        return bool(structural_equal(before, after))
    except TypeError:
        return False


def deep_copy(module: Any) -> Any:
    """Raises `Unsupported`."""
    try:
        return tvm.ir.load_json(tvm.ir.save_json(module))
    except Exception:
        # 0.19 cannot read an empty constant back. The copy is ours, so that is no finding.
        raise Unsupported("this TVM cannot copy the module") from None


def result_type(function: Any) -> Any:
    return getattr(function, RESULT_TYPE)


def type_of(node: Any) -> Any:
    """The type of a Relax expression, or the one that a `MatchCast` states."""
    return node.struct_info if _HAS_STRUCT_INFO else node.ty


def annotated_type(annotation: Any, symbols: dict[str, Any]) -> Any:
    """The type that TVMScript's `R.Tensor(...)` or the like stands for."""
    return annotation.as_struct_info(symbols) if _HAS_STRUCT_INFO else annotation.as_ty(symbols)


def state_result(builder: Any, type_: Any) -> None:
    (builder.func_ret_struct_info if _HAS_STRUCT_INFO else builder.func_ret_ty)(type_)


def name_of(variable: Any) -> str:
    return str(variable.name if hasattr(variable, "name") else variable.name_hint)


def dtype_of_scalar(expression: Any) -> str:
    return dtype_of(expression if _HAS_STRUCT_INFO else expression.ty)


def dtype_of(tensor_type: Any) -> str:
    dtype = tensor_type.dtype
    return str(getattr(dtype, "dtype", dtype))


def build_kernels(module: Any, target: Any) -> Any:
    return getattr(getattr(tvm, TIR), "build", tvm.build)(module, target=target)


def pools_keep_last_window() -> bool:
    """Whether `ceil_mode` only rounds up, even to a window that starts behind the input."""
    x = tvm.te.placeholder((1, 1, 2))
    return bool(tvm.topi.nn.pool1d(x, [1], [2], [1], [0, 0], "max", True).shape[2].value == 2)


def with_kernel(call: Any, kernel: Any) -> Any:
    """A `call_tir` like this one, of another global function."""
    rest = ([kernel, *call.args[1:]], call.attrs)
    return relax.Call(call.op, *rest, call.sinfo_args if _HAS_STRUCT_INFO else call.ty_args)


# Older releases leave it to the target which way `T.round` takes a half.
ROUNDS_TO_EVEN = TIR == "tirx"
# Before, a call of an LLVM intrinsic stated the number of its operands.
COUNTS_LLVM_OPERANDS = TIR != "tirx"
# Before, a buffer was a node of its own, with a variable for its memory.
BUFFERS_ARE_VARIABLES = hasattr(getattr(tvm, TIR), "is_buffer_var")


def buffer_of(kernel: Any, parameter: Any) -> Any:
    """None for a scalar."""
    if BUFFERS_ARE_VARIABLES:
        return parameter if tvm.tirx.is_buffer_var(parameter) else None
    return kernel.buffer_map.get(parameter)
