"""Reads the files that `check` is given, as people save them."""

from __future__ import annotations

import ast
import json
import re
import textwrap
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from markdown_it import MarkdownIt

from fuzzer.checking.binary_files import check_onnx, check_pt2
from generators.core.tensors import Array, TensorType, array_of
from oracles.model import (
    ONNX,
    ONNX_TEXT,
    PT2,
    PYTHON,
    RELAY_PYTHON,
    RELAY_TEXT,
    TORCH_PYTHON,
    Format,
    ModelFile,
)
from oracles.sandbox.installation import SetupError

_MAX_TEXT_BYTES = 256 << 20
_LFS_POINTER = b"version https://git-lfs"
_NO_MODEL = "not ONNX, a .pt2, Python or Relay text: it holds other binary data"
_RELAY = re.compile(r"^\s*(#\[version\b|def @\w|fn \(%|fn \(\))", re.M)
_RELAY_API = re.compile(r"\brelay\.")
_TVMSCRIPT = re.compile(r"^\s*@(\w+\.)*(ir_module|function|prim_func)\b", re.M)
_ONNX_TEXT = re.compile(r"(\s*#.*\n)*\s*<[^>]*\bir_version\s*:")
_EXPORTS = re.compile(
    r"\btorch\.export\b|\bfrom_exported_program\b|^from torch import .*\bexport\b", re.M
)
_MODEL = re.compile(
    f"{_RELAY.pattern}|{_TVMSCRIPT.pattern}|{_EXPORTS.pattern}|IRModule|ir_version", re.M
)
# `mod.show()` colours what it prints, even into a file.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def _bytes(path: Path, most: int) -> bytes:
    if not path.is_file():
        raise SetupError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    with path.open("rb") as file:
        return file.read(most)


def _text(path: Path) -> str:
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise SetupError(f"{path}: larger than the limit of {_MAX_TEXT_BYTES >> 20} MiB")
    if b"\0\0\0\0" in _bytes(path, 1 << 12):
        raise SetupError(f"{path}: {_NO_MODEL}")
    try:
        # UTF-8, or UTF-16 as PowerShell's `>` writes it.
        text = path.read_text(json.detect_encoding(_bytes(path, 4)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(
            f"{path}: line {line}: not {error.encoding.upper()} text; "
            "give ONNX, or TVMScript or Relay text saved as UTF-8"
        ) from None
    if "\0" in text:
        raise SetupError(f"{path}: {_NO_MODEL}")
    return _COLOUR.sub("", text)


def _code(text: str, path: Path) -> str:
    """Without Markdown around it or a margin. Every line keeps its number."""
    # A fence inside a Python string is no Markdown.
    if _parses(text := textwrap.dedent(text)):
        return text
    models = {
        block.content: block.map[0] + 1
        for block in MarkdownIt().disable(["inline", "html_block"]).parse(text)
        if block.type == "fence" and block.map and _MODEL.search(block.content)
    }
    if len(models) > 1:
        starts = ", ".join(map(str, models.values()))
        raise SetupError(f"{path}: the fences at lines {starts} each hold a model; keep one")
    return next(("\n" * line + textwrap.dedent(code) for code, line in models.items()), text)


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, RecursionError):
        return False
    return True


def model_file(path: Path, ir: str | None) -> ModelFile:
    """What the file holds goes by its content. Raises `SetupError`."""
    format_, text = _content(path)
    if ir not in (None, *format_.irs):
        raise SetupError(f"{path}: it holds {format_.name}, which --ir {ir} cannot read")
    lacking = format_.printer and re.search(r"\bmeta(data)?\[[\"r]", text)
    if lacking and not re.search(r"^(metadata =|#\[metadata\])", text, re.M):
        line = text.count("\n", 0, lacking.start()) + 1
        raise SetupError(
            f"{path}: line {line}: its constants are left out; print it with {format_.printer}"
        )
    return ModelFile(str(path.absolute()), format_, ir or format_.irs[0], text)


def _content(path: Path) -> tuple[Format, str]:
    head, suffix = _bytes(path, 64), path.suffix.lower()
    if head.startswith(_LFS_POINTER):
        raise SetupError(f"{path}: it is only Git LFS's pointer to the file; run git lfs pull")
    if head[:4] == b"PK\3\4" or (suffix == ".pt2" and head.strip()):
        check_pt2(path)
        return PT2, ""
    # An ONNX file starts with the tag of its first field, the version of the format.
    if head[:1] == b"\x08" or (suffix == ".onnx" and head.strip()[:1] not in (b"", b"<")):
        check_onnx(path)
        return ONNX, ""
    if not (text := _code(_text(path), path)).strip():
        raise SetupError(f"{path}: the file is empty")
    if _ONNX_TEXT.match(text) or suffix == ".onnxtxt":
        return ONNX_TEXT, text
    if _RELAY.search(text) and not _parses(text):
        return RELAY_TEXT, text
    _check_python(text, path)
    if _TVMSCRIPT.search(text):
        return PYTHON, text
    if _EXPORTS.search(text):
        return TORCH_PYTHON, text
    return RELAY_PYTHON if _RELAY_API.search(text) else PYTHON, text


def _check_python(text: str, path: Path) -> None:
    try:
        ast.parse(text)
    except SyntaxError as error:
        raise SetupError(
            f"{path}: line {error.lineno}: {error.msg} (it was read as TVMScript)"
        ) from None
    except (RecursionError, MemoryError):
        raise SetupError(f"{path}: it is nested too deeply for Python") from None


def arrays(path: Path) -> dict[str, Array]:
    """Raises `SetupError`."""
    if not _bytes(path, 2) == b"PK":
        raise SetupError(f"{path}: not an .npz file; write one with numpy.savez(path, name=array)")
    try:
        with np.load(path, allow_pickle=False) as archive:
            found = {name: archive[name] for name in archive.files}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise SetupError(f"{path}: cannot be read as .npz: {error}") from None
    for name, array in found.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise SetupError(f"{path}: {name} is not an array of numbers")
    if not found:
        raise SetupError(f"{path}: it holds no array")
    return found


def given_inputs(
    types: Mapping[str, TensorType], found: Mapping[str, Array], path: Path
) -> dict[str, Array]:
    """The arrays by the model's names for them, in its dtypes. Raises `SetupError`."""
    meant = {f"arr_{at}": name for at, name in enumerate(types)} | {name: name for name in types}
    inputs = {}
    for name, array in found.items():
        if name not in meant:
            listed = ", ".join(types) or "none"
            raise SetupError(f"{path}: the model has no input {name}; its inputs are: {listed}")
        if array.shape != (param := types[meant[name]]).shape:
            raise SetupError(f"{path}: {name} has the shape {array.shape}, not {param.shape}")
        with np.errstate(all="ignore"):
            cast = inputs[meant[name]] = array_of(array, param.dtype)
        # NumPy's default dtypes are wider than most models'. Rounding a float is as expected.
        rounded = cast.dtype.kind == "f" and (np.isinf(cast) == np.isinf(array)).all()
        if not rounded and not np.array_equal(cast, array):
            raise SetupError(f"{path}: {name} has values that its dtype {param.dtype} cannot hold")
    return inputs


def _narrowed(right: Array, got: Array) -> Array:
    """NumPy's default dtypes are wider than most models'. But no integer may wrap."""
    if right.dtype.name not in ("float64", "int64") or right.dtype.kind != got.dtype.kind:
        return right
    with np.errstate(all="ignore"):
        cast = array_of(right, got.dtype.name)
    return cast if cast.dtype.kind == "f" or np.array_equal(cast, right) else right


def expected_outputs(
    found: Mapping[str, Array], names: Sequence[str], outputs: Sequence[Array], path: Path
) -> list[Array]:
    """By name if all are named, and else in the file's order. Raises `SetupError`."""
    if len(found) != len(outputs):
        listed = f" ({', '.join(names)})" * bool(names)
        raise SetupError(f"{path}: it holds {len(found)} arrays for {len(outputs)} outputs{listed}")
    ordered = [found[name] for name in names] if set(names) == set(found) else found.values()
    return [_narrowed(right, got) for right, got in zip(ordered, outputs, strict=True)]
