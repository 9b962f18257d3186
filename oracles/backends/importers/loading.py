"""From a file's text to a module whose `main` is the function to check."""

from __future__ import annotations

import ast
import importlib
import io
import linecache
import re
import sys
import traceback
import typing
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import tvm
from tvm import relax

from oracles.backends.common import user_imports, versions
from oracles.backends.common.errors import message_of
from oracles.backends.common.recipe import backend
from oracles.backends.importers.network import network_of, quietly
from oracles.backends.relax.attrs import kind
from oracles.backends.tir.as_model import as_model
from oracles.model import RELAY_TEXT, BadModel, ModelFile

_DECORATORS = ("ir_module", "function", "prim_func")
_RELAY_HEADER = '#[version = "0.0.5"]'


def reader_of(file: ModelFile) -> Any:
    return importlib.import_module(f"{__package__}.{file.ir}_model")


def load(file: ModelFile) -> tuple[Any, list[str]]:
    """The module, and the user's name for each of its parameters. Raises `BadModel`."""
    if file.format.opener:
        return _imported(file)
    with _diagnostics() as errors:
        try:
            module = _from_relay_text(file) if file.format == RELAY_TEXT else _from_python(file)
            module = reader_of(file).typed(module)
        except BadModel:
            raise
        except (Exception, SystemExit) as error:
            raise BadModel(errors[0] if errors else located(error, file)) from None
    return module, [versions.name_of(param) for param in module["main"].params]


@contextmanager
def _diagnostics() -> Iterator[list[str]]:
    """Collect the errors that older parsers print, and leave out of their exceptions."""
    errors: list[str] = []

    def note(context: Any) -> None:
        for entry in context.diagnostics:
            line = f"line {entry.span.line}: " if entry.span else ""
            errors.append(line + message_of(Exception(entry.message)).removeprefix("Exception: "))
        if errors:
            raise BadModel(errors[0])

    renderer = getattr(getattr(tvm.ir, "diagnostics", None), "override_renderer", lambda _: None)
    renderer(note)
    try:
        yield errors
    finally:
        renderer(None)


def located(error: BaseException, file: ModelFile) -> str:
    text = str(error).strip()
    if found := re.search(r"error: (.*?)\n\s*--> .*?:(\d+):\d+", text, re.S):
        return f"line {found[2]}: {' '.join(found[1].split())[:400]}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file.path]
    return (f"line {frames[-1].lineno}: " if frames else "") + message_of(error)


def _from_relay_text(file: ModelFile) -> Any:
    text = file.text
    if "#[version" not in text:
        text = f"{_RELAY_HEADER} {text}"
    if "def @" not in text:
        text = text.replace("fn ", "def @main", 1) if "fn " in text else text
    try:
        module = tvm.relay.parse(text)
    except Exception:
        # On an undefined variable the parser fails before it has said where.
        defined = set(re.findall(r"(%\w+)\s*[:=]", text))
        for use in re.finditer(r"%\w+(?![\w.])", text) if "match" not in text else ():
            if use[0] not in defined:
                line = text.count("\n", 0, use.start()) + 1
                raise BadModel(f"line {line}: {use[0]} is not defined") from None
        raise
    return with_main(module, file.entry)


def is_definition(node: ast.stmt) -> bool:
    decorators = getattr(node, "decorator_list", ())
    return any(ast.unparse(d).partition("(")[0].endswith(_DECORATORS) for d in decorators)


def _defines(node: ast.stmt) -> bool:
    return any(isinstance(each, ast.stmt) and is_definition(each) for each in ast.walk(node))


def _hoisted(file: ModelFile) -> tuple[str, list[ast.stmt], str]:
    """The text, its statements, and the rest of the entry. If only a function, such as a test,
    defines a module, its body stands in its place. Every line keeps its number."""
    lines, words = file.text.split("\n"), file.entry.split(".")

    def opened(body: list[ast.stmt]) -> list[ast.stmt]:
        holders = {getattr(n, "name", f"line {n.lineno}"): n for n in body if _defines(n)}
        called = any(isinstance(n, ast.Assign) and _calls(n, holders) for n in body)
        if not holders or called or any(map(is_definition, body)):
            return body
        entry = words.pop(0) if words and words[0] in holders else ""
        holder = holders[chosen(holders, entry, "", "functions that define a module")]
        inner: list[ast.stmt] = getattr(holder, "body", [])
        if isinstance(holder, ast.FunctionDef | ast.ClassDef):
            # TVMScript finds a class in the text by its full name, which must be a global's.
            start = min(node.lineno for node in (holder, *holder.decorator_list))
            end = min(n.lineno for n in (inner[0], *getattr(inner[0], "decorator_list", ())))
            blanks = [""] * (end - start - 1)
            lines[start - 1 : end - 1] = [f"{' ' * holder.col_offset}if True:", *blanks]
        at = body.index(holder)
        helpers = [n for n in body[at + 1 :] if isinstance(n, ast.FunctionDef)]
        return [*body[:at], *helpers, *opened(inner)]

    statements = opened(ast.parse(file.text).body)
    return "\n".join(lines), statements, ".".join(words)


def _calls(node: ast.AST, names: Collection[str]) -> bool:
    return any(isinstance(n, ast.Call) and ast.unparse(n.func) in names for n in ast.walk(node))


def namespace_for(file: ModelFile) -> dict[str, Any]:
    """To run the file in."""
    sys.modules["checked_model"] = holder = type(sys)("checked_model")
    names = vars(holder)
    exec("\n".join(backend(file.ir).IMPORTS), names)
    names |= {"TypeVar": typing.TypeVar, "__file__": file.path}
    # TVMScript's decorators read the source, which is not always what the file holds.
    lines = io.StringIO(f"{file.text}\n").readlines()
    linecache.cache[file.path] = (len(file.text), None, lines, file.path)
    user_imports.allow_beside(file.path)
    return names


def _executed(file: ModelFile, statements: list[ast.stmt]) -> dict[str, Any]:
    """Run the file up to its last TVMScript definition. What follows is the user's own driver."""
    last = max((at for at, node in enumerate(statements) if is_definition(node)), default=None)
    usual = set(names := namespace_for(file))
    for node in statements[: None if last is None else last + 1]:
        try:
            exec(compile(ast.Module([node], []), file.path, "exec"), names)
        except ImportError:
            # `T` comes from another package in each release, and is there already.
            aliases = node.names if isinstance(node, ast.ImportFrom) else []
            if not aliases or any((a.asname or a.name) not in usual for a in aliases):
                raise
            continue
        built = names.get(file.entry or "Module") if last is None else None
        if isinstance(built, tvm.IRModule) and "main" in _function_names(built):
            break
    return names


def _function_names(module: Any) -> dict[str, Any]:
    return {str(name.name_hint): function for name, function in module.functions.items()}


def _from_python(file: ModelFile) -> Any:
    text, statements, entry = _hoisted(file)
    defined = _executed(file := replace(file, text=text, entry=entry), statements)
    modules = {name: x for name, x in defined.items() if isinstance(x, tvm.IRModule)}
    functions = {name: x for name, x in defined.items() if isinstance(x, tvm.ir.BaseFunc)}
    module_name, _, function_name = file.entry.rpartition(".")
    if function_name in modules and not module_name:
        module_name, function_name = function_name, ""
    if not modules or (function_name in functions and not module_name):
        if not functions:
            raise BadModel("it defines no module (@I.ir_module) and no function (@R.function)")
        lone = functions[chosen(functions, function_name, "main", "functions")]
        return with_main(tvm.IRModule({"main": lone}), "")
    distinct = {name: modules[name] for name in {id(m): n for n, m in modules.items()}.values()}
    among = modules if module_name or "Module" in modules else distinct
    return with_main(modules[chosen(among, module_name, "Module", "modules")], function_name)


def chosen(among: dict[str, Any], named: str, usual: str, noun: str) -> str:
    listed = ", ".join(sorted(among))
    if named and named not in among:
        raise BadModel(f"--entry: {named} is none of its {noun}, which are {listed}")
    if not named and usual not in among and len(among) > 1:
        raise BadModel(f"it has several {noun} ({listed}); choose one with --entry")
    return named or (usual if usual in among else next(iter(among)))


def _calls_main(function: Any) -> bool:
    if isinstance(function, relax.Function):
        return any(var.name_hint == "main" for var in relax.analysis.all_global_vars(function))
    return bool(re.search(r"@main\b", str(function)))


def with_main(module: Any, entry: str) -> Any:
    functions = _function_names(module)
    if not functions:
        raise BadModel("its module has no function")
    graphs = {name: f for name, f in functions.items() if kind(f) == "Function"}
    public = {name: f for name, f in graphs.items() if f.attrs and "global_symbol" in f.attrs}
    among = functions if entry or "main" in graphs else public or graphs or functions
    function = functions[name := chosen(among, entry, "main", "functions")]
    if isinstance(function, versions.PrimFunc):
        return as_model(function, functions.keys() - {name, "main"})
    module = module.clone()
    is_relax = isinstance(function, relax.Function)
    if name != "main" and any(_calls_main(graphs[other]) for other in graphs.keys() - {"main"}):
        raise BadModel(f"--entry: {name} would replace main, which is called; rename that function")
    module["main"] = function.with_attr("global_symbol", "main") if is_relax else function
    return module


def _imported(file: ModelFile) -> tuple[Any, list[str]]:
    """The importer often fails on a symbolic dim, so it is told the sizes."""
    network = network_of(file)
    try:
        with quietly():
            return network.imported(file.ir, network.signature(file).choices[0])
    except Exception as error:
        raise BadModel(f"TVM's importer failed: {message_of(error)}") from None
