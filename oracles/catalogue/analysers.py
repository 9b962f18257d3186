"""TVM's integer analysers, each as the lines of a function that puts its answer to use.

The function is given an expression `x`, its variables' `ranges` and the `constraints` that hold,
also as one `predicate`, and an `analyzer` that knows them. It returns what equals `x` if the answer
is right. An answer that only bounds `x` is forced on `stored`, the value in memory, which no
simplifier can see through.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Analyser:
    # The file of TVM's that holds its rules, without its folder and suffix.
    source: str
    lines: str
    # Of `x`.
    takes_integers: bool = True
    takes_conditions: bool = False
    # The passes that ask it about every index, and the analysers that are built on it.
    asked_by: tuple[str, ...] = ()
    # Those that ask it about every term of every expression.
    underlies: tuple[str, ...] = ()

    def uses(self, name: str) -> bool:
        return name in self.lines

    @property
    def only_bounds(self) -> bool:
        """Its answer is forced on the value in memory."""
        return self.uses("stored")

    @property
    def is_indirect(self) -> bool:
        """What its lines give is no value that the analyser gave."""
        return self.only_bounds or self.uses(".inverse(")


def _simplifier(method: str, source: str = "") -> Analyser:
    return Analyser(source or method, f"return analyzer.{method}(x)", takes_conditions=True)


_WITHIN = """
if found is None or found.is_nothing():
    return stored if found is None else stored + 1
if not found.min_value.same_as(sym.int_set.neg_inf()):
    stored = T.max(stored, found.min_value)
if not found.max_value.same_as(sym.int_set.pos_inf()):
    stored = T.min(stored, found.max_value)
return stored"""

_SIMPLIFYING = ("StmtSimplify", "Simplify", "simplify", "rewrite_simplify", "canonical_simplify")

ANALYSERS = {
    "Analyzer.simplify": _simplifier("simplify", "rewrite_simplify"),
    "Analyzer.rewrite_simplify": _simplifier("rewrite_simplify"),
    "Analyzer.canonical_simplify": _simplifier("canonical_simplify"),
    "Analyzer.can_prove": Analyser(
        "analyzer",
        """strength = sym.ProofStrength.SYMBOLIC_BOUND
if analyzer.can_prove(x, strength):
    return T.bool(True)
return T.bool(False) if analyzer.can_prove(T.Not(x), strength) else x""",
        takes_integers=False,
        takes_conditions=True,
    ),
    "Analyzer.const_int_bound": Analyser(
        "const_int_bound",
        """bound, most = analyzer.const_int_bound(x), 2**31 - 1
if abs(bound.min_value) < most:
    stored = T.max(stored, bound.min_value)
return T.min(stored, bound.max_value) if abs(bound.max_value) < most else stored""",
        underlies=(*_SIMPLIFYING, "LowerIntrin", "NarrowDataType"),
    ),
    "Analyzer.modular_set": Analyser(
        "modular_set",
        """found = analyzer.modular_set(x)
if not found.coeff:
    return stored * 0 + found.base
return stored - (stored - found.base) % found.coeff""",
        underlies=_SIMPLIFYING,
    ),
    # As when a buffer is compacted: the outermost loop stands still.
    "Analyzer.int_set": Analyser(
        "int_set",
        """inner = list(ranges.items())[len(ranges) > 1 :]
sets = {v: sym.IntervalSet(r.min, r.min + r.extent - 1) for v, r in inner}
found = analyzer.int_set(x, sets)"""
        + _WITHIN,
    ),
    "estimate_region_upper_bound": Analyser(
        "int_set",
        """region = [tvm.ir.Range(x, x + 1)]
(found,) = sym.estimate_region_upper_bound(region, ranges, predicate)"""
        + _WITHIN,
        asked_by=("CompactBufferAllocation",),
    ),
    "iter_map_simplify": Analyser(
        "iter_affine_map",
        "return sym.iter_map_simplify([x], ranges, predicate)[0]",
        asked_by=("FlattenBuffer", "CompactBufferAllocation", "estimate_region_upper_bound"),
    ),
    "detect_linear_equation": Analyser(
        "detect_linear_equation",
        """found = list(sym.detect_linear_equation(x, list(ranges)))
return sum((v * k for v, k in zip(ranges, found)), found[-1]) if found else x""",
    ),
    "IndexMap.inverse": Analyser(
        "iter_affine_map",
        """try:
    inverse = IndexMap(list(ranges), [x], None).inverse(list(ranges.values()))
except RuntimeError:
    return x  # It has none.
for variable, found in zip(ranges, inverse.map_indices([x])):
    x = T.Select(T.EQ(found, variable), x, x + 1)
return x""",
    ),
}
