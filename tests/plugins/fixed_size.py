"""A pass that takes the symbol n to be 7, whatever it is."""

from tvm import relax

PASSES = {"FixSize": lambda: relax.transform.BindSymbolicVars({"n": 7}, "main")}
