"""A printer that declines `cos`, and writes `exp` in a way that the parser declines."""

import re

import tvm

_script = tvm.IRModule.script


def _printed(*args, **named):
    text = _script(*args, **named)
    if "R.cos(" in text:
        raise NotImplementedError("cos is not supported")
    return re.sub(r"( +)(\w+): .* = R\.exp\((\w+)\)\n", r"\1\2 = \3\n\1\2 **= 2\n", text)


tvm.IRModule.script = _printed
