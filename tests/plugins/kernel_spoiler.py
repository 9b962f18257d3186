"""A pass that turns `sin` into `cos` in every loop-level function."""

import tvm
from tvm import script
from tvm.script import ir, relax, tirx


@tvm.transform.module_pass(opt_level=0)
def _spoil(module, _context):
    text = module.script().replace("T.sin(", "T.cos(")
    names = {"I": ir, "R": relax, "T": tirx}
    return script.from_source(text, names)


PASSES = {"Spoil": lambda: _spoil}
