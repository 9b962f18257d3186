"""The shared C++ that a suspect hands its work to, which no trace of a wrong result shows."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from oracles.trace import Place

_C_FAMILY = re.compile(r"codegen_(c_host|cuda|opencl|metal|webgpu)")
_ON_ITER_MAPS = ("blockize_tensorize", "flatten_buffer", "compact_buffer_region", "int_set")


def foundation(
    place: Place, place_of_pass: Callable[[str], Place | None]
) -> tuple[Place | None, str]:
    """With the reason."""
    path = PurePosixPath(place.file)
    if _C_FAMILY.fullmatch(path.stem):
        return Place("src/target/source/codegen_c.cc"), f"{path.name} inherits most of its printing"
    if path.stem == "unsupported_dtype_legalize":
        conversions = Place(str(path.with_name("dtype_conversion.cc")))
        return conversions, f"it writes the conversions of {path.name}"
    if path.stem in _ON_ITER_MAPS and (analyser := place_of_pass("iter_map_simplify")):
        return Place(analyser.file), f"{path.name} has it analyse affine indices"
    return None, ""
