"""Faulty passes that give no wrong value on everyday inputs in a new process."""

import tvm
from tvm import relax, tirx


def _rewriting(operator, rewrite):
    @relax.expr_functor.mutator
    class Rewriter(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            if getattr(call.op, "name", "") != operator:
                return call
            (x,) = call.args
            return rewrite(x, lambda value: relax.const(value, str(x.ty.dtype)))

    return relax.transform.function_pass(
        lambda function, module, _: Rewriter(module).visit_expr(function), opt_level=0, name="Own"
    )


_MULTIPLY = _rewriting("relax.square", lambda x, _: relax.op.multiply(x, x))
_BY_NAME = {}


@tvm.transform.module_pass(opt_level=0)
def _remembering(module, _context):
    return _BY_NAME.setdefault("main", _MULTIPLY(module))


def _declined(_x, _const):
    raise NotImplementedError("not this one")


PASSES = {
    "Cap": lambda: _rewriting("relax.nn.relu", lambda x, _: relax.op.clip(x, 0, 20)),
    "Power": lambda: _rewriting("relax.square", lambda x, const: relax.op.power(x, const(2))),
    "Decline": lambda: _rewriting("relax.square", _declined),
    "Misspelt": lambda: _rewriting("nn.relu", lambda x, _: x),
    "Remember": lambda: _remembering,
    "NoReturn": lambda: tirx.transform.prim_func_pass(lambda *_: None, opt_level=0),
}
