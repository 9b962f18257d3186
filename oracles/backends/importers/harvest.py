"""Reads each TVMScript definition in a file by itself, wherever it stands: in a test, say.

Of the rest of the file, only the imports and assignments that a definition needs are run.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import tvm

from generators.graph.program import Program
from oracles.backends.common import versions
from oracles.backends.common.errors import message_of
from oracles.backends.importers import loading, opening
from oracles.model import BadModel, ModelFile

# Printed TVMScript uses these without importing them.
_USUAL_NAMES = ("I", "R", "T", "Ts", "tvm")


def _is_tvmscript(node: ast.stmt, before: list[ast.stmt]) -> bool:
    """Other frameworks have decorators that end in `function` too."""
    if not loading.is_definition(node):
        return False
    names = set(_USUAL_NAMES)
    for each in (inner for statement in before for inner in ast.walk(statement)):
        if isinstance(each, ast.Import | ast.ImportFrom):
            for alias in each.names:
                if (getattr(each, "module", None) or alias.name).partition(".")[0] == "tvm":
                    names.add(alias.asname or alias.name)
    roots = (re.split(r"[.(]", ast.unparse(x))[0] for x in getattr(node, "decorator_list", ()))
    return not names.isdisjoint(roots)


def _first_parameters(test: ast.AST) -> Iterator[ast.stmt]:
    """Assignments of the first values with which pytest calls it."""
    for mark in getattr(test, "decorator_list", ()):
        if isinstance(mark, ast.Call) and ast.unparse(mark.func).endswith("parametrize"):
            with suppress(ValueError, IndexError, SyntaxError):
                names = ast.literal_eval(mark.args[0])
                targets = names if isinstance(names, str) else ", ".join(names) + ","
                yield from ast.parse(f"{targets} = [*{ast.unparse(mark.args[1])}][0]").body


def _as_first_value(node: ast.stmt) -> ast.stmt:
    """Of a fixture that `tvm.testing.parameter` makes. Any other statement stays as it is."""
    match node:
        case ast.Assign(
            targets, ast.Call(ast.Attribute(attr="parameter" | "parameters"), [first, *_])
        ):
            return ast.copy_location(ast.Assign(targets, first), node)
    return node


def _found(node: ast.AST, before: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Each outermost definition, after the statements of its scopes that come before it."""
    before = [*before, *_first_parameters(node)]
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and _is_tvmscript(child, before):
            yield [*before, child]
        elif not isinstance(child, ast.expr):
            yield from _found(child, before)
        before += [_as_first_value(child)] if isinstance(child, ast.stmt) else []


@lru_cache(maxsize=1)
def _definitions(text: str) -> list[list[ast.stmt]]:
    return list(_found(ast.parse(text), []))


def count(file: ModelFile) -> int:
    return len(_definitions(file.text))


def _names(node: ast.AST, context: type) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    return _names(node, ast.Store) if isinstance(node, ast.Assign | ast.AnnAssign) else set()


def _needed(statements: list[ast.stmt]) -> list[ast.stmt]:
    kept, wanted = statements[-1:], {"*"}
    for node in reversed(statements):
        if node is kept[-1] or not wanted.isdisjoint(_bound(node)):
            kept[:0] = [node] * (node is not kept[-1])
            wanted = wanted - (_bound(node) - {"*"}) | _names(node, ast.Load)
    return kept


def _defined(file: ModelFile, statements: list[ast.stmt]) -> Any:
    """They become a file of their own, since TVMScript finds a class by its name in the text."""
    texts = map(ast.unparse, _needed(statements))
    file = replace(file, path=f"{file.path}:{statements[-1].lineno}", text="\n".join(texts))
    names = loading.namespace_for(file)
    *earlier, last = (
        compile(ast.Module([n], []), file.path, "exec") for n in ast.parse(file.text).body
    )
    for code in earlier:
        # It may be for another release, and the usual names are there already.
        with suppress(Exception):
            exec(code, names)
    exec(last, names)
    return names[statements[-1].name]  # type: ignore[attr-defined]


def programs(file: ModelFile, index: int) -> list[Program | str]:
    """For each function of that definition, its program or why it cannot be read."""
    found: list[Program | str] = []
    try:
        made = _defined(file, _definitions(file.text)[index])
        module = made if isinstance(made, tvm.IRModule) else tvm.IRModule({"main": made})
    except (Exception, SystemExit) as error:
        return [message_of(error)]
    graphs = (x for x, f in module.functions.items() if not isinstance(f, versions.PrimFunc))
    for name in sorted(str(each.name_hint) for each in graphs):
        try:
            whole = loading.reader_of(file).typed(loading.with_main(module, name))
            params = [versions.name_of(param) for param in whole["main"].params]
            model = opening.read_module(file, whole, params, False)
            found.append(model.symbolic or model.program)
        except Exception as error:
            why = str(error) if isinstance(error, BadModel) else message_of(error)
            found.append(f"{name}: {why.removesuffix('; give it with --inputs')}")
    return found or ["it has no Relax function, and kernels are not read"]
