"""Unsound passes on kernels, and an analyser whose upper bounds are one too low."""

import tvm_ffi
from tvm import s_tir, sym, tirx


def rewriting(kind, change):
    @tirx.transform.prim_func_pass(opt_level=0)
    def rewrite(func, module, context):
        return func.with_body(tvm_ffi.structural_map(func.body, (kind, change)))

    return lambda: rewrite


def one_round_more(loop):
    return tirx.For(loop.loop_var, loop.min, loop.extent + 1, loop.kind, loop.body)


def without_predicate(realize):
    return s_tir.SBlockRealize(realize.iter_values, tirx.const(True, "bool"), realize.block)


def with_stray_variable(realize):
    return s_tir.SBlockRealize(realize.iter_values, tirx.Var("stray", "bool"), realize.block)


sound_bound = sym.Analyzer.const_int_bound


def tight_bound(self, x):
    bound = sound_bound(self, x)
    return sym.ConstIntBound(bound.min_value, bound.max_value - 1)


sym.Analyzer.const_int_bound = tight_bound
PASSES = {
    "MinAsMax": rewriting(tirx.Min, lambda node: tirx.Max(node.a, node.b)),
    "DropsWhere": rewriting(s_tir.SBlockRealize, without_predicate),
    "StrayVariable": rewriting(s_tir.SBlockRealize, with_stray_variable),
    "SwapsLastTwo": rewriting(
        tirx.SeqStmt, lambda node: tirx.SeqStmt([*node.seq[:-2], node.seq[-1], node.seq[-2]])
    ),
    "OneRoundMore": rewriting(tirx.For, one_round_more),
}
