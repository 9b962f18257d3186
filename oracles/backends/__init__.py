"""The only code that imports TVM. It runs in the interpreter of the TVM under test."""
