"""A user's PyTorch model, from a .pt2 or from Python that exports it. PyTorch is its witness."""

from __future__ import annotations

import ast
import importlib
import operator
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from generators.core.tensors import Array, Inputs, TensorType
from generators.model.program import Model
from oracles.backends.checking import torch_nodes
from oracles.backends.checking.torch_cuts import exported_part, maker
from oracles.backends.checking.torch_sizes import other_sizes
from oracles.backends.common.errors import message_of
from oracles.backends.common.modules import patched
from oracles.backends.importers import loading
from oracles.backends.importers.network import LARGEST_SETTING, Disturb, Network, size_choices
from oracles.catalogue.torch_options import OPTIONS
from oracles.model import BadModel, ModelFile, Node, Part, Signature

_FRONTEND = importlib.import_module("tvm.relax.frontend.torch")
_IMPORTER = "from_exported_program"


class _Reached(BaseException):
    """The user's code has called TVM's importer. What follows is ours to run."""


def load(file: ModelFile) -> Network:
    try:
        if not file.text:
            with open(file.path, "rb") as archive:
                return _Torch(torch.export.load(archive), {}, file)
        return _Torch(*_exported_by(file), file)
    except BadModel:
        raise
    except (Exception, SystemExit) as error:
        cause = loading.located(error, file) if file.text else message_of(error)
        raise BadModel(cause if file.text else f"PyTorch cannot load it: {cause}") from None


def _exported_by(file: ModelFile) -> tuple[Any, dict[str, Any]]:
    """The program that the file gives TVM's importer, with its options, or else that it exports."""
    export, exported = torch.export.export, []

    def noting(*args: Any, **keywords: Any) -> Any:
        exported.append(export(*args, **keywords))
        return exported[-1]

    def stopping(exported_program: Any, **options: Any) -> None:
        raise _Reached(exported_program, options)

    # What is exported under `if __name__ == "__main__"` counts too.
    names = loading.namespace_for(file) | {"__name__": "__main__"}
    has_skipped = False
    with ExitStack() as stack:
        stack.enter_context(patched(torch.export, "export", noting))
        stack.enter_context(patched(_FRONTEND, _IMPORTER, stopping))
        for node in ast.parse(file.text).body:
            entry = names.get(file.entry)
            if isinstance(entry, torch.export.ExportedProgram) and _IMPORTER not in file.text:
                break
            try:
                exec(compile(ast.Module([node], []), file.path, "exec"), names)
            except _Reached as reached:
                if not file.entry or reached.args[0] is names.get(file.entry):
                    return reached.args[0], reached.args[1]
                has_skipped = True
            except Exception:
                # What follows another program's import may need its result.
                if not (has_skipped or isinstance(entry, torch.export.ExportedProgram)):
                    raise
    named = {n: x for n, x in names.items() if isinstance(x, torch.export.ExportedProgram)}
    if named:
        return named[loading.chosen(named, file.entry, "", "exported programs")], {}
    if not exported:
        raise BadModel("it exports no module; end it with torch.export.export(module, example)")
    return exported[-1], {}


def _unchecked(file: ModelFile, has_one_size: bool) -> Iterator[str]:
    if not file.entry and file.text.count(f"{_IMPORTER}(") > 1:
        yield "Only the first program that it imports was checked; name another with --entry."
    if has_one_size:
        yield "The whole model ran at one size of its dynamic dims; give another with --dims."


def _like(holder: Any, array: Array) -> Any:
    """With the order of strides that was exported, which a `view` may need."""
    fake, tensor = holder.meta["val"], torch.from_numpy(array)
    if fake.is_contiguous():
        return tensor
    return torch.empty_permuted(array.shape, fake.dim_order(), dtype=tensor.dtype).copy_(tensor)


def _array(value: Any) -> Array:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if value.dtype == torch.bfloat16:
        raise BadModel("it has inputs or results of bfloat16, which check cannot pass to PyTorch")
    return np.array(value.detach().cpu().numpy(), order="C")


def _is_data(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _has_data(value: Any) -> bool:
    return any(map(_is_data, pytree.tree_leaves(value)))


def _copied(value: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, value)


class _Tracer(torch.fx.Interpreter):  # type: ignore[misc]
    """Keeps each node's operands as they were before it ran: a later one may write to them."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.operands: dict[Any, dict[Any, Any]] = {}
        schemas = (getattr(node.target, "_schema", None) for node in module.graph.nodes)
        self._writes = any(schema and schema.is_mutable for schema in schemas)

    def run_node(self, n: Any) -> Any:
        self.operands[n] = {
            x: _copied(self.env[x]) if self._writes and x.op == "call_function" else self.env[x]
            for x in n.all_input_nodes
        }
        return super().run_node(n)


class _Torch(Network):
    witness = "PyTorch"

    def __init__(self, program: Any, options: dict[str, Any], file: ModelFile | None) -> None:
        self.program, self.options, self.file = program, options, file
        specs = program.graph_signature.input_specs
        holders = [node for node in program.graph.nodes if node.op == "placeholder"]
        stored = {**program.state_dict, **program.constants}
        self.holders = holders
        self.inputs = {x.name: x for x, spec in zip(holders, specs, strict=True) if not spec.target}
        self.inputs = {n: x for n, x in self.inputs.items() if _is_data(x.meta.get("val"))}
        self.weights = {s.arg.name: stored[s.target] for s in specs if s.target in stored}
        self.numbers = {s.arg.name: s.arg.value for s in specs if hasattr(s.arg, "value")}
        self._traced: tuple[Inputs, dict[Any, dict[Any, Any]]] | None = None

    def signature(self, file: ModelFile) -> Signature:
        given = pytree.tree_leaves(self.program.example_inputs or ())
        examples = dict(zip(self.inputs, map(_array, filter(_is_data, given)), strict=False))
        dims: dict[str, list[int | str]] = {}
        usual: dict[str, int] = {}
        kinds = {}
        for name, holder in self.inputs.items():
            fake = holder.meta["val"]
            dims[name] = [d if isinstance(d, int) else str(d) for d in fake.shape]
            kinds[name] = str(fake.dtype).removeprefix("torch.")
            sizes = examples[name].shape if name in examples else ()
            usual |= {d: n for d, n in zip(dims[name], sizes, strict=False) if isinstance(d, str)}
        choices = size_choices(dims, file, usual)
        is_ours_to_size = bool(usual) and not (file.sizes or file.shapes)
        others = other_sizes(self.program, self.inputs.values(), usual) if is_ours_to_size else {}
        return Signature(
            tuple({n: TensorType(shape, kinds[n]) for n, shape in c.items()} for c in choices),
            examples,
            tuple(str(name) for name in self.program.graph_signature.user_outputs if name),
            len(self._calls),
            False,
            tuple(_unchecked(file, bool(usual) and not (file.sizes or others))),
            ("custom_convert_map",) * bool(self.options.get("custom_convert_map")),
            others,
            bool(usual),
            any(call.target is torch.ops.higher_order.cond for call in self._calls),
        )

    def _arguments(self, inputs: Inputs, disturb: Disturb | None) -> list[Any]:
        def weight(name: str) -> Any:
            value = self.weights[name]
            if not _is_data(value):
                return value
            if disturb and value.numel() > LARGEST_SETTING and value.dtype != torch.bfloat16:
                return torch.from_numpy(disturb(value.detach().numpy()))
            # A buffer may be written to.
            return value if isinstance(value, torch.nn.Parameter) else value.clone()

        given = {
            n: _like(self.inputs[n], (disturb or np.copy)(x).copy()) for n, x in inputs.items()
        }
        given |= self.numbers
        return [given[x.name] if x.name in given else weight(x.name) for x in self.holders]

    def outputs(self, inputs: Inputs, disturb: Disturb | None = None) -> list[Array]:
        with torch.no_grad():
            results = self.program.graph_module(*self._arguments(inputs, disturb))
        specs = self.program.graph_signature.output_specs
        pairs = zip(results, specs, strict=True)
        return [_array(x) for x, spec in pairs if spec.kind.name == "USER_OUTPUT" and x is not None]

    def imported(self, ir: str, fixed: Mapping[str, TensorType] | None) -> tuple[Any, list[str]]:
        module = _FRONTEND.from_exported_program(self.program, **self.options)
        names = [*self.inputs, *(name for name in self.numbers)]
        if self.options.get("keep_params_as_input"):
            module, weights = importlib.import_module("tvm.relax.frontend").detach_params(module)
            params = module["main"].params[len(module["main"].params) - len(weights["main"]) :]
            bind = importlib.import_module("tvm.relax.transform").BindParams
            module = bind("main", dict(zip(params, weights["main"], strict=True)))(module)
        return module, names[: len(module["main"].params)]

    @cached_property
    def _calls(self) -> list[Any]:
        """Those that give tensors. Taking one out of a tuple is part of the call that gave that."""
        nodes = (x for x in self.program.graph.nodes if x.op == "call_function")
        return [x for x in nodes if x.target != operator.getitem and _has_data(x.meta.get("val"))]

    def _trace(self, inputs: Inputs) -> dict[Any, dict[Any, Any]]:
        old = self._traced
        if not (old and all(np.array_equal(x, old[0][n], True) for n, x in inputs.items())):
            tracer = _Tracer(self.program.graph_module)
            with torch.no_grad():
                tracer.run(*self._arguments(inputs, None), enable_io_processing=False)
            self._traced = old = inputs, tracer.operands
        return old[1]

    def nodes(self, inputs: Inputs) -> list[Node]:
        trace, places = self._trace(inputs), {x: at for at, x in enumerate(self._calls)}
        found = []
        for node in self._calls:
            values = torch.fx.node.map_arg(torch_nodes.arguments(node), trace[node].__getitem__)
            attributes = ", ".join(f"{k}={v}" for k, v in values.items() if not _has_data(v))[:400]
            tensors = filter(_is_data, pytree.tree_leaves(dict(values)))
            operands = ", ".join(str(torch_nodes.tensor_type(x)) for x in tensors)
            makers = (maker(x) for x in node.all_input_nodes)
            sources = tuple(places[x] for x in makers if x in places)
            path, _ = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
            op = str(node.target).removesuffix(".default")
            name = f"{path}:{node.name}" if path else node.name
            kind = f"{op} {attributes} {operands}" if op.startswith("aten.") else node.name
            found.append(Node(name, op, attributes, operands, sources, kind))
        return found

    def cut(self, inputs: Inputs, part: Part, is_dynamic: bool = False) -> tuple[Network, Inputs]:
        calls = [self._calls[at] for at in part]
        program, fed, makers = exported_part(calls, self._trace(inputs), self.weights, is_dynamic)
        network = _Torch(program, self.options, None)
        network.makers = tuple(map(self._calls.index, makers))
        return network, dict(zip(network.inputs, map(_array, fed), strict=True))

    def dynamic_cut(self, inputs: Inputs, part: Part) -> tuple[Network, Inputs]:
        return self.cut(inputs, part, is_dynamic=True)

    def as_model(self, inputs: Inputs) -> tuple[Model, Inputs, list[str]]:
        weights = {
            name: ("parameter" if isinstance(x, torch.nn.Parameter) else "buffer", _array(x))
            for name, x in self.weights.items()
        }
        model = torch_nodes.as_model(
            self.program.graph, {n: inputs[n] for n in self.inputs}, weights
        )
        options = [name for name, (key, value) in OPTIONS.items() if self.options.get(key) is value]
        return model, {f"x{at}": inputs[name] for at, name in enumerate(self.inputs)}, options
