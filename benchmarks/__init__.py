"""Measures the fuzzer's speed. Run `python -m benchmarks`."""
