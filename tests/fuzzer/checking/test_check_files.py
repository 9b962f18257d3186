"""Files as people save them hold the same model, and any other gets its cause and its line."""

import ast
import textwrap
import tracemalloc

import numpy as np
import pytest

from fuzzer.checking import files
from generators.core.tensors import TensorType
from oracles.model import PYTHON, RELAY_TEXT
from oracles.sandbox.installation import SetupError

SCRIPT = '# é\n@R.function\ndef f(x: R.Tensor((2,), "int8")):\n    return R.add(x, x)\n'
RELAY = "def @main(%x: Tensor[(2), int8]) {\n  add(%x, %x)\n}\n"
FORMS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "coloured": lambda text: text.replace("def", "\x1b[38;5;28;01mdef\x1b[39;00m").encode(),
    "fenced": lambda text: f"It fails:\n\n```python\n{text}```\nwith\n```\nError\n```\n".encode(),
    "fenced in a list": lambda text: (
        b"1. Run\n" + textwrap.indent(f"~~~\n{text}~~~", "   ").encode()
    ),
}


def opened(tmp_path, data):
    (path := tmp_path / "mon modèle.TXT").write_bytes(data)
    return files.model_file(path, None)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_model(tmp_path, form):
    script, relay = (opened(tmp_path, FORMS[form](text)) for text in (SCRIPT, RELAY))
    assert (script.format, script.ir, relay.format, relay.ir) == (
        PYTHON,
        "relax",
        RELAY_TEXT,
        "relay",
    )
    assert ast.dump(ast.parse(script.text)) == ast.dump(ast.parse(SCRIPT))
    assert relay.text.split() == RELAY.split()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (" \n", "empty"),
        ("abcd\0", "binary"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("x = 1\n# \udce9\n", "line 2: not UTF-8 text"),
        (SCRIPT.replace("  ", "\xa0\xa0"), "line 4: invalid non-printable character U.00A0"),
        (
            textwrap.indent(SCRIPT, "  ").lstrip().replace("# é\n  ", ""),
            "line 2: unexpected indent",
        ),
        (f"Look:\n```\n{SCRIPT.replace('x, x)', 'x, x')}```", "line 6: '\\(' was never closed"),
        (SCRIPT.replace("x, x", 'x, metadata["c"][0]'), "line 4: .*show_meta=True"),
        (f"```\n{SCRIPT}```\n```\n{RELAY}```", "lines 1, 7"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, text, complaint):
    with pytest.raises(SetupError, match=complaint):
        opened(tmp_path, text.encode(errors="surrogateescape"))


@pytest.mark.parametrize(
    ("name", "head", "size", "complaint"),
    [
        ("net.onnx", b"junk", 3 << 30, "at most 2 GiB"),
        ("net.onnx", b"\x08\x07", 1 << 30, "byte 2 starts none of its fields"),
        ("net.onnx", b"\x08\x07\x3a\x7f", 20, "cut short"),
        ("net.pt2", b"PK\3\4", 3 << 30, "not an exported program"),
        ("net.onnxtxt", b"<", 200 << 20, "binary data"),
    ],
)
def test_an_impossible_file_is_refused_unread(tmp_path, name, head, size, complaint):
    with (path := tmp_path / name).open("wb") as file:
        file.write(head)
        file.truncate(size)
    tracemalloc.start()
    with pytest.raises(SetupError, match=complaint):
        files.model_file(path, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def given(tmp_path, *arrays, **named):
    types = {"image": TensorType((2,), "float32"), "k": TensorType((), "int8")}
    np.savez(path := tmp_path / "inputs.npz", *arrays, **named)
    return files.given_inputs(types, files.arrays(path), path)


def test_inputs_go_by_name_or_place_and_take_the_models_dtypes(tmp_path):
    inputs = given(tmp_path, [0.5, 1], k=3)
    assert {name: (x.tolist(), x.dtype.name) for name, x in inputs.items()} == {
        "image": ([0.5, 1], "float32"),
        "k": (3, "int8"),
    }


@pytest.mark.parametrize(
    ("named", "complaint"),
    [
        ({"picture": [1, 2]}, "no input picture; its inputs are: image, k"),
        ({"image": [1]}, r"shape \(1,\), not \(2,\)"),
        ({"k": 300}, "int8 cannot hold"),
        ({"k": np.array(None)}, "cannot be read"),
    ],
)
def test_bad_inputs_get_their_cause(tmp_path, named, complaint):
    with pytest.raises(SetupError, match=complaint):
        given(tmp_path, **named)
