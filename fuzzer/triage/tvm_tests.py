"""Which of TVM's own test files a finding's regression test belongs in."""

from __future__ import annotations

import re

from fuzzer.triage.finding import Finding

_RELAX, _SCHEDULE = "relax/test_", "s_tir/schedule/test_tir_schedule_"
_LOWERINGS = f"{_RELAX}transform_legalize_ops"
# From a source file to its tests, by the first pattern that fits.
_TESTS = {
    r"/relax/frontend/onnx/": f"{_RELAX}frontend_onnx",
    r"/relax/frontend/torch/": f"{_RELAX}frontend_from_exported_program",
    r"/relay/frontend/onnx": "frontend/onnx/test_forward",
    r"/relay/": "relay/test_op_level1",
    r"/legalize_ops/(binary|image|manipulate|nn|qdq|unary)\.py": rf"{_LOWERINGS}_\1",
    r"/legalize_ops/(create|datatype)\.py": f"{_LOWERINGS}_create_datatype",
    r"/legalize_ops/(index|linear_algebra)\.py": f"{_LOWERINGS}_index_linear_algebra",
    r"/legalize_ops/(search|statistical)\.py": f"{_LOWERINGS}_search_statistical",
    r"/dispatch_(sort_scan|sampling)\.py": rf"{_RELAX}backend_dispatch_\1",
    r"/transform/(dataflow_inplace|kill_after_last_use|inline_functions)\.": rf"{_RELAX}\1",
    r"/transform/(optimize_layout_transform|remove_redundant_reshape)\.": rf"{_RELAX}\1",
    r"/transform/to_non_dataflow\.": f"{_RELAX}transform",
    r"/transform/fast_math\.": f"{_RELAX}fast_math_transform",
    r"/transform/eliminate_common_subexpr\.": f"{_RELAX}transform_cse",
    r"/transform/infer_amp_utils\.": f"{_RELAX}transform_to_mixed_precision",
    r"/transform/infer_layout_utils\.": f"{_RELAX}transform_convert_layout",
    r"/relax/transform/(?!utils|call_tir)(\w+?)(_for_inference)?\.": rf"{_RELAX}transform_\1",
    r"/relax/op/tensor/(\w+)\.cc": rf"{_RELAX}op_\1",
    r"/relax/op/nn/(convolution|pooling)\.cc": rf"{_RELAX}op_nn_\1",
    r"/relax/op/(nn|image)/\w+\.cc": rf"{_RELAX}op_\1",
    r"/dlight/gpu/(fallback|gemv|matmul|\w*reduction)\.": r"s_tir/dlight/test_gpu_\1",
    r"/relax/backend/vm/": f"{_RELAX}vm_build",
    r"/primitive/(cache_index|decompose_padding|read_write_at|rolling_buffer)\.": rf"{_SCHEDULE}\1",
    r"/primitive/layout_transformation\.": f"{_SCHEDULE}transform_layout",
    r"/primitive/loop_transformation\.": f"{_SCHEDULE}split_fuse",
    r"/primitive/blockize_tensorize\.": f"{_SCHEDULE}blockize",
    r"/primitive/(cache_read_write|compute_at|compute_inline|for_kind|pad_einsum|reduction)\.": (
        rf"{_SCHEDULE}\1"
    ),
    r"/(?:codegen|intrin_rule)_(cuda|opencl|metal|llvm)\.cc": r"codegen/test_target_codegen_\1",
    r"^src/(arith|sym)/int_set\.": r"\1/test_\1_intset",
    r"^src/(arith|sym)/transitive_comparison": r"\1/test_\1_rewrite_simplify",
    r"/unsupported_dtype_legalize\.": "tirx-transform/test_tir_transform_bf16_legalize",
    r"/lower_thread_allreduce\.": "s_tir/transform/test_s_tir_transform_lower_thread_all_reduce",
    r"^src/(arith|sym)/(?!analyzer)(\w+)\.cc": r"\1/test_\1_\2",
    r"^src/s_tir/transform/(\w+)\.cc": r"s_tir/transform/test_s_tir_transform_\1",
    r"^src/tirx/transform/(?:stmt_)?(vectorize|\w+)": r"tirx-transform/test_tir_transform_\1",
    r"/script/": "tvmscript/test_tvmscript_roundtrip",
    r"/backend/": "codegen/test_target_codegen",
}

# The schedule's steps whose tests stand apart from those of their source file.
_OF_STEPS = {
    **{x: x for x in ("merge", "reorder", "reindex", "rfactor", "fuse_reduction_epilogue")},
    "loop_partition": "partition",
}


def file_for_test(finding: Finding) -> str:
    if tests := _OF_STEPS.get(finding.culprit.name):
        return f"tests/python/{_SCHEDULE}{tests}.py"
    suspects = finding.diagnosis.suspects
    # An operator's hook is tested with the pass that calls it.
    by_pass = bool(finding.trial.subject.passes)
    files = [x.file for x in suspects if not (by_pass and x.file.startswith("src/relax/op/"))]
    for file in (file for file in files if not file.startswith("/")):
        for pattern, tests in _TESTS.items():
            if match := re.search(pattern, file):
                return f"tests/python/{match.expand(tests)}.py"
    otherwise = "codegen/test_target_codegen" if finding.ir == "tir" else f"{_RELAX}vm_build"
    return f"tests/python/{otherwise}.py"
