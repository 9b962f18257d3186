"""Refuses a file that cannot be a model, without reading it all."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import BinaryIO

from oracles.sandbox.installation import SetupError

_LARGEST_PROTOBUF = (1 << 31) - 1
_NUMBER, _BYTES = 0, 2
_VERSION, _GRAPH = 1, 7
# The fields of a `ModelProto` are numbered up to about 26, and its own functions are one each.
_LAST_FIELD, _MOST_FIELDS = 63, 100_000


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    return -1


def check_onnx(path: Path) -> None:
    """Steps over its outermost fields. Raises `SetupError`."""
    complaint = f"{path}: not a valid ONNX model: "
    if (size := path.stat().st_size) > _LARGEST_PROTOBUF:
        raise SetupError(f"{complaint}one holds at most 2 GiB, and more only as external data")
    fields = set()
    with path.open("rb") as file:
        for _ in range(_MOST_FIELDS):
            if (start := file.tell()) == size:
                break
            (field, wire), value = divmod(_varint(file), 8), _varint(file)
            if not 0 < field <= _LAST_FIELD or wire not in (_NUMBER, _BYTES) or value < 0:
                raise SetupError(f"{complaint}byte {start} starts none of its fields")
            if wire == _BYTES and file.seek(min(value, size), 1) > size:
                raise SetupError(f"{complaint}the file is cut short")
            fields.add(field)
    if not fields >= {_VERSION, _GRAPH}:
        raise SetupError(f"{complaint}it holds no graph")


def check_pt2(path: Path) -> None:
    """Reads only its table of contents. Raises `SetupError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.rpartition("/")[2] for name in archive.namelist()]
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        names = []
    if {"archive_format", "serialized_exported_program.json"}.isdisjoint(names):
        raise SetupError(f"{path}: not an exported program; write one with torch.export.save")
