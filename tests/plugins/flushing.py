"""A pass that takes a tiny lower bound of `clip` for zero."""

from tvm import relax


@relax.expr_functor.mutator
class _Flush(relax.PyExprMutator):
    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        is_clip = call.op.name == "relax.clip"
        return relax.op.clip(call.args[0], 0.0, call.args[2]) if is_clip else call


PASSES = {
    "Flush": lambda: relax.transform.function_pass(
        lambda main, *_: _Flush().visit_expr(main), opt_level=0
    )
}
