"""TVM's importer takes tanh for sigmoid, and the size that a dynamic dim was exported at for its
size. It edits asinh into cos. Two of PyTorch's own decompositions are broken too."""

from functools import wraps

import torch
from tvm import relax
from tvm.relax.frontend import torch as frontend
from tvm.relax.frontend.torch.exported_program_translator import ExportedProgramImporter

_converters = ExportedProgramImporter.create_convert_map
ExportedProgramImporter.create_convert_map = lambda self: {
    **_converters(self),
    "tanh.default": self._unary_op(relax.op.sigmoid),
    "sym_size.int": lambda node: node.meta["val"].node.hint,
}

torch._decomp.decomposition_table[torch.ops.aten.hardswish.default] = lambda x: x + 1
torch._decomp.decomposition_table[torch.ops.aten.hardsigmoid.default] = lambda x: x.no_such_method()


_import = frontend.from_exported_program


@wraps(_import)
def _editing_its_graph(exported, **options):
    for call in exported.graph.find_nodes(op="call_function", target=torch.ops.aten.asinh.default):
        call.target = torch.ops.aten.cos.default
    exported.graph_module.recompile()
    return _import(exported, **options)


frontend.from_exported_program = _editing_its_graph
