"""Asks an analyser about a table's expression, as the kernel is parsed, and stores the answer."""

from __future__ import annotations

from generators.core.source import indented
from generators.kernel import tables
from generators.kernel.ir import Expr, Kernel
from oracles.backends.common import versions
from oracles.backends.tir import source
from oracles.catalogue.analysers import ANALYSERS
from oracles.outcome import Unsupported


def definition(name: str) -> str:
    """Of the function `answer`."""
    analyser = ANALYSERS[name]
    imports = [f"from tvm import {versions.ANALYSIS}{' as sym' * (versions.ANALYSIS != 'sym')}"]
    imports += [f"from tvm.{versions.TIR} import IndexMap"] * analyser.uses("IndexMap")
    body = ["ranges = {v: tvm.ir.Range(start, end) for v, start, end in loops}"]
    lines = analyser.lines.split("\n")
    if analyser.uses("predicate"):
        imports.insert(0, "from functools import reduce\n")
        body.append("predicate = reduce(T.And, constraints) if constraints else True")
    if analyser.uses("analyzer"):
        imports.insert(0, "from contextlib import ExitStack\n")
        body += [
            "analyzer = sym.Analyzer()",
            "for variable, within in ranges.items():",
            "    analyzer.bind(variable, within)",
            "with ExitStack() as scopes:",
            "    for constraint in constraints:",
            "        scopes.enter_context(analyzer.constraint_scope(constraint))",
        ]
        lines = indented(lines)
    head = f"def answer(x, loops, constraints{', stored' * analyser.only_bounds}):"
    promise = f'"""It equals x, if {name} is right."""'
    return "\n".join([*imports, "", "", head, *indented([promise, *body, *lines]), ""])


def asking(kernel: Kernel, name: str) -> Kernel:
    if not (table := tables.table_of(kernel)):
        raise Unsupported("an analyser is asked only about a table")
    store, x = table.store, table.store.value
    ends = (
        (loop.name, source.text(loop.start), source.text(source.end(loop.start, loop.extent)))
        for loop in table.loops
    )
    loops = ", ".join(f"({', '.join(one)})" for one in ends)
    given = f"{{}}, [{loops}], [{', '.join(['{}'] * len(table.conditions))}]"
    needs_memory = ANALYSERS[name].only_bounds
    given += f", {source.access(store.buffer, store.indices)}" * needs_memory
    answer = Expr(source.PYTHON, x.dtype, (x, *table.conditions), f"answer({given})")
    return tables.with_stores(kernel, *[x] * needs_memory, answer)
