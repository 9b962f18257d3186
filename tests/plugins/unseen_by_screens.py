"""Faulty passes whose graphs, read back, make the right calls."""

import tvm
from tvm import relax


def _of_main(rewrite):
    return lambda: relax.transform.function_pass(lambda main, *_: rewrite(main), opt_level=0)


def _of_calls(operator, rewrite):
    @relax.expr_functor.mutator
    class Rewriter(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return rewrite(*call.args) if call.op.name == operator else call

    return _of_main(lambda main: Rewriter().visit_expr(main))


def _doubled_in_place(x, constant):
    constant.value.copyfrom(constant.value.numpy() * 2)
    return relax.op.subtract(x, constant)


def _capped(x, shape):
    return relax.op.reshape(x, [tvm.tirx.min(dim, 32) for dim in shape.values])


PASSES = {
    "Swap": _of_calls("relax.add", lambda x, y: relax.op.add(y, x)),
    "Double": _of_calls("relax.subtract", _doubled_in_place),
    "Cap": _of_calls("relax.reshape", _capped),
    "Bound": _of_main(lambda main: main.with_attr("tir_var_upper_bound", {"n": 2})),
    "Private": _of_main(lambda main: relax.Function(main.params, main.body, main.ret_ty)),
}
relax.transform.BundleModelParams = _of_main(lambda main: main)
