"""The source file of native code in a stripped library.

Each `.cc` file's functions lie together, and its checks cite `__FILE__`. So the citations around
an address name its file, unless that file has no check. Elsewhere than on x86-64 Linux nothing is
found.
"""

from __future__ import annotations

import ctypes
import platform
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oracles.backends.common import versions
from oracles.backends.tracing.paths import in_repository

# Bytes on each side of an address. Few files are longer without a check.
_WINDOW = 400_000
_LONGEST_PATH = 240
# A function object holds its deleter, its entry points and then its callable, after its header.
_FIRST_WORD, _WORDS = 2, 4
_RELOCATIONS, _DYNAMIC_SYMBOLS = 4, 11


@dataclass(frozen=True)
class _Segment:
    start: int
    end: int
    executable: bool
    library: str


@cache
def _segments() -> list[_Segment]:
    maps = Path("/proc/self/maps")
    if platform.machine() != "x86_64" or not maps.exists():
        return []
    rows = re.findall(
        r"^(\w+)-(\w+) r.(.). .* (/.*/libtvm(?!_ffi)\w*\.so)$", maps.read_text(), re.M
    )
    return [_Segment(int(a, 16), int(b, 16), x == "x", library) for a, b, x, library in rows]


def _segment(address: int) -> _Segment | None:
    return next((one for one in _segments() if one.start <= address < one.end), None)


def is_code(address: int) -> bool:
    return bool((segment := _segment(address)) and segment.executable)


@cache
def _file_named_at(address: int) -> str:
    if not (segment := _segment(address)):
        return ""
    text = ctypes.string_at(address, min(_LONGEST_PATH, segment.end - address)).partition(b"\0")[0]
    return in_repository(text.decode("ascii", "replace")) if text.endswith(b".cc") else ""


@cache
def files_around(address: int) -> list[str]:
    """The files that are cited last before it and first after it, the nearer one first."""
    if not (segment := _segment(address)):
        return []
    start, end = max(segment.start, address - _WINDOW), min(segment.end, address + _WINDOW)
    code = np.frombuffer(ctypes.string_at(start, end - start), np.uint8)
    # lea register, [rip + offset]
    is_lea = (code[:-7] & 0xFB == 0x48) & (code[1:-6] == 0x8D) & (code[2:-5] & 0xC7 == 5)
    places = np.flatnonzero(is_lea)
    offsets = code[places[:, None] + np.arange(3, 7)].copy().view("<i4").ravel()
    loads = list(zip((places + start).tolist(), offsets.tolist(), strict=True))
    found = []
    for side in ([x for x in loads if x[0] < address][::-1], [x for x in loads if x[0] >= address]):
        cited = ((abs(at - address), _file_named_at(at + 7 + offset)) for at, offset in side)
        found += [pair for pair in [next((pair for pair in cited if pair[1]), None)] if pair]
    return list(dict.fromkeys(file for _, file in sorted(found)))


def code_of(function: Any) -> int:
    """Where one of TVM's function objects has its code. 0 for one that is written in Python."""
    if not _segments():
        return 0
    words = (ctypes.c_uint64 * _WORDS).from_address(versions.address(function) + 8 * _FIRST_WORD)
    return next((word for word in reversed(words) if is_code(word)), 0)


def _tables(library: str, kind: int) -> Iterator[tuple[bytes, bytes]]:
    """Its sections of that kind, each with the one that it refers to."""
    with open(library, "rb") as file:

        def read(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        (table,), (count,) = struct.unpack("<Q", read(0x28, 8)), struct.unpack("<H", read(0x3C, 2))
        sections = list(struct.iter_unpack("<IIQQQQIIQQ", read(table, 64 * count)))
        for section in (one for one in sections if one[1] == kind):
            yield read(*section[4:6]), read(*sections[section[6]][4:6])


def _symbols_of(library: str) -> Iterator[tuple[bytes, int, int]]:
    for symbols, names in _tables(library, _DYNAMIC_SYMBOLS):
        for at, *_, value, size in struct.iter_unpack("<IBBHQQ", symbols):
            yield names[at : names.index(b"\0", at)], value, size


def _bases() -> dict[str, int]:
    # The loader's handle of a library begins with its load address.
    handles = {one.library: ctypes.CDLL(one.library)._handle for one in _segments()}
    return {name: ctypes.c_uint64.from_address(at).value for name, at in handles.items()}


def slots_of(function: bytes) -> Iterator[tuple[str, int]]:
    """Where each of TVM's libraries keeps the address of a function of another library."""
    for library, base in _bases().items():
        numbers = [at for at, (name, _, _) in enumerate(_symbols_of(library)) if name == function]
        for table, _ in _tables(library, _RELOCATIONS):
            rows = np.frombuffer(table, "<u8, <u4, <u4, <i8")
            yield from (
                (library, base + int(at)) for at in rows["f0"][np.isin(rows["f2"], numbers)]
            )


def _demangled(symbol: bytes) -> str:
    """Without its parameters. Empty for a template."""
    rest, parts = re.sub(rb"^_ZNK?", b"", symbol), []
    while length := re.match(rb"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end].decode())
        rest = rest[end:]
    return "::".join(parts) if rest.startswith(b"E") else ""


@cache
def exported() -> list[tuple[str, int, int]]:
    """TVM's functions that have kept their names, each with its address and size."""
    return [
        (name, base + value, size)
        for library, base in _bases().items()
        for symbol, value, size in _symbols_of(library)
        if value and symbol.startswith((b"_ZN3tvm", b"_ZNK3tvm")) and (name := _demangled(symbol))
    ]


def function_at(address: int) -> str:
    return next((name for name, start, size in exported() if start <= address < start + size), "")
