"""Two passes that swap operands: soundly for `add`, unsoundly for `subtract`."""

import tvm
from tvm import relax


def _swap(name):
    @relax.expr_functor.mutator
    class Swap(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            if getattr(call.op, "name", None) != name:
                return call
            return relax.Call(call.op, [call.args[1], call.args[0]])

    @relax.transform.function_pass(opt_level=0)
    def swap(function, module, _context):
        return Swap(module).visit_expr(function)

    return tvm.transform.Sequential([swap])


PASSES = {"SwapAdd": lambda: _swap("relax.add"), "SwapSubtract": lambda: _swap("relax.subtract")}
