"""A differential fuzzer for Apache TVM. Its interface is the command line: `python -m fuzzer`."""

__version__ = "0.1.0"
