"""Passes for Relay that swap operands: soundly for `add`, unsoundly for `subtract`."""

from tvm import relay


def _swap(name, only_under_let=False):
    class Swap(relay.ExprMutator):
        active = not only_under_let

        def visit_let(self, let):
            self.active = True
            return super().visit_let(let)

        def visit_call(self, call):
            call = super().visit_call(call)
            if not self.active or getattr(call.op, "name", None) != name:
                return call
            return relay.Call(call.op, [call.args[1], call.args[0]])

    return relay.transform.function_pass(lambda f, _mod, _context: Swap().visit(f), opt_level=0)


PASSES = {
    "SwapAdd": lambda: _swap("add"),
    "SwapSubtract": lambda: _swap("subtract"),
    "SwapUnderLet": lambda: _swap("subtract", only_under_let=True),
}
