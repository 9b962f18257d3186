"""Lines that the executors of both IRs share."""

from __future__ import annotations

import shutil

from oracles.outcome import RUN_CHANGED, Unsupported


def inputs_unchanged(tensors: str) -> list[str]:
    """Check the tensors that were made from `inputs`. Bytes, so that a NaN equals itself."""
    return [
        f"for tensor, array in zip({tensors}, inputs):",
        f'    assert tensor.numpy().tobytes() == array.tobytes(), "{RUN_CHANGED} an input"',
    ]


NO_RESULTS_YET = "earlier = []"


def results_unchanged(paths: list[str]) -> list[str]:
    """Hold on to each `result`, as a caller of a VM may, and check those of the runs before."""
    return [
        "for tensor, array in earlier:",
        f'    assert tensor.numpy().tobytes() == array.tobytes(), "{RUN_CHANGED} an old result"',
        f"earlier += zip([{', '.join(f'result{path}' for path in paths)}], outputs)",
    ]


def exported_and_loaded(name: str) -> list[str]:
    """Replace the variable's library by the one that is loaded from its file."""
    return exported(name, f'{name} = tvm.runtime.load_module(f"{{folder}}/library.so")')


def exported(name: str, then: str) -> list[str]:
    """Write the variable's library to a file, for as long as one more line takes."""
    if not any(map(shutil.which, ("g++", "gcc", "clang++", "clang", "c++", "cc"))):
        raise Unsupported("export_library needs a C compiler to link with")
    return [
        "with tempfile.TemporaryDirectory() as folder:",
        f'    {name}.export_library(f"{{folder}}/library.so")',
        f"    {then}",
    ]
