"""TVM's importers of ONNX: Relax's, and Relay's where there is one."""

from __future__ import annotations

import importlib
from contextlib import suppress
from dataclasses import replace

from generators.core.source import literal
from generators.model.edits import every_node
from generators.model.program import Model
from generators.onnx import proto, spelling
from oracles.backends.common import versions
from oracles.backends.common.recipe import PRESENT_IRS, Namespace, Recipe
from oracles.backends.importers.frontend import FLATTENED, Frontend
from oracles.config import Config, Step
from oracles.outcome import Unsupported

_RELAY = Recipe(
    build=['function = relay.create_executor("vm", mod, tvm.cpu(), "llvm").evaluate()'],
    call=["outputs = flattened(function(*inputs))"],
    preamble=(FLATTENED,),
)
_TYPED_SCALARS = [
    "# A scalar comes back as a Python number, so take its dtype from what `main` states.",
    f'stated = mod["main"].{versions.RESULT_TYPE}',
    'for at, field in enumerate(getattr(stated, "fields", [stated])):\n'
    '    if type(field).__name__.startswith("Prim"):\n'
    "        outputs[at] = outputs[at].astype(str(field.dtype))",
]
_KEYWORDS = {
    "keep_params_in_input": "keep_params_in_input=True",
    "unsanitized_names": "sanitize_input_names=False",
}

_relax_importer = importlib.import_module("tvm.relax.frontend.onnx.onnx_frontend")


def _options(config: Config) -> list[str]:
    return [step.name for step in config.importer]


class _Onnx(Frontend):
    imports = proto.IMPORTS[1:]

    def source(self, model: Model, config: Config) -> str:
        return proto.source(model, imports=False, spellings=_options(config)).strip()

    def construct(self, model: Model, config: Config, namespace: Namespace, stock: bool) -> None:
        if stock:
            super().construct(model, config, namespace, stock)
        else:
            namespace["model"] = proto.to_proto(model, _options(config))

    def importing(self, model: Model, config: Config) -> list[str]:
        options, words = _options(config), ["model"]
        if "shape_dict" in options:
            names = spelling.tensor_names(model, options)
            shapes = {names.get(x.name, x.name): model.types[x.name].shape for x in model.inputs}
            words.append(literal(shapes))
        if "relay" in options:
            if "relay" not in PRESENT_IRS:
                raise Unsupported("this TVM has no Relay")
            call = f"mod, _ = relay.frontend.from_onnx({', '.join(words)})"
            return ["from tvm import relay", "", call]
        words += [word for name, word in _KEYWORDS.items() if name in options]
        lines = ["from tvm.relax.frontend.onnx import from_onnx", ""]
        lines.append(f"mod = from_onnx({', '.join(words)})")
        if "keep_params_in_input" not in options:
            return [*lines, "weights = []"]
        detach = "mod, params = relax.frontend.detach_params(mod)"
        return [*lines, detach, 'weights = params.get("main", [])']

    def recipe(self, model: Model, config: Config) -> Recipe:
        if Step("relay") in config.importer:
            return _RELAY
        recipe, types = super().recipe(model, config), [model.types[x] for x in model.outputs]
        # Only what is computed from dims can be a scalar and no tensor.
        measures = any(node.op == "Shape" for node in every_node(model))
        if measures and any(x.rank == 0 and x.dtype != "int64" for x in types):
            return replace(recipe, call=[*recipe.call, *_TYPED_SCALARS])
        return recipe


def operators() -> list[str]:
    """Those that Relax's importer has. Empty if it no longer says."""
    with suppress(AttributeError, TypeError):
        return sorted(_relax_importer._get_convert_map())
    return []


_FRONTEND = _Onnx()
read, execute, script = _FRONTEND.read, _FRONTEND.execute, _FRONTEND.script
