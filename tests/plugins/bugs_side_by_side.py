"""One pass with several bugs, each a reducer's step away from another."""

from tvm import relax


def name_of(value):
    return getattr(getattr(value, "op", None), "name", "").removeprefix("relax.")


@relax.expr_functor.mutator
class Rewriter(relax.PyExprMutator):
    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        name, first = name_of(call), call.args[0]
        if name == "cumsum" and call.attrs.axis is None:
            return relax.op.negative(call)
        if name == "cumsum" and call.attrs.exclusive:
            return relax.op.cumsum(first, axis=call.attrs.axis)
        if name == "subtract" and isinstance(first, relax.DataflowVar):
            inner = self.lookup_binding(first)
            if name_of(inner) in ("negative", "abs"):
                return relax.op.subtract(inner.args[0], call.args[1])
        return call


@relax.transform.function_pass(opt_level=0)
def fold(function, module, _context):
    return Rewriter(module).visit_expr(function)


PASSES = {"Fold": lambda: fold}
