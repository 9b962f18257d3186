import runpy

import pytest
from onnx import parser
from tvm.relax.frontend.onnx import from_onnx

from fuzzer.triage.identity import identify
from generators.core.triggers import Site
from oracles.backends.common.errors import failure_of
from oracles.backends.importers.declining import judged
from oracles.config import Config
from oracles.outcome import IMPORT, REFUSAL, Culprit

IMPORTER = """
class Pad:
    def convert(pads, value):
        if pads is None or isinstance(pads, str):
            raise ValueError(f"Type {type(pads)} for pads is currently unsupported.")
        sizes = [each.value for each in pads]
        return sizes, value.tolist()
"""


@pytest.fixture
def failure(tmp_path):
    (path := tmp_path / "tvm/frontend/importer.py").parent.mkdir(parents=True)
    path.write_text(IMPORTER)

    def of(*operands):
        with pytest.raises((ValueError, AttributeError)) as raised:
            runpy.run_path(str(path))["Pad"].convert(*operands)
        return judged(raised.value, failure_of(raised.value, IMPORT, ""))

    return of


def key(failure, *sites):
    return identify(failure, Config("onnx"), sites, Culprit()).keys[0]


def test_declining_an_operand_that_it_failed_to_find_is_no_refusal(failure):
    assert failure("a variable", 0).kind == REFUSAL
    assert failure(None, 0).kind == "internal-error"


def test_two_statements_of_one_converter_are_two_findings(failure):
    first, second = failure([1], 0), failure([], 0)
    assert "Pad.convert: sizes = [each.value for each in pads]" in first.detail
    assert key(first, Site("Pad", "Pad")) != key(second, Site("Pad", "Pad"))


def test_one_statement_is_one_finding_whatever_its_operands_and_what_follows(failure):
    pad, dynamic = Site("Pad", "Pad"), Site("Pad", "Pad", frozenset({"dynamic"}))
    ways = [pad], [dynamic], [pad, Site("Size", "Size")]
    assert len({key(failure([1], 0), *sites) for sites in ways}) == 1


@pytest.mark.parametrize(
    ("node", "kind"),
    [("PRelu(x, x)", REFUSAL), ("OneHot(f, depth, values)", "internal-error")],
)
def test_a_dtype_that_relax_lacks_is_declined_but_a_forgotten_cast_is_not(node, kind):
    model = parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 18]> g (int64[2] x, float[2] f) => (int64[2] y)'
        f"<int64 depth = {{3}}, int64[2] values = {{0, 1}}> {{ y = {node} }}"
    )
    with pytest.raises(TypeError, match=r"requires the input \w+ to have \w+ dtype") as raised:
        from_onnx(model)
    assert judged(raised.value, failure_of(raised.value, IMPORT, "")).kind == kind


def test_an_attribute_is_declined_by_the_class_of_the_error(tmp_path):
    (path := tmp_path / "frontend" / "pad.py").parent.mkdir()
    path.write_text("import tvm\nraise tvm.error.OpAttributeInvalid('Value wrap is invalid.')")
    with pytest.raises(AttributeError) as raised:
        runpy.run_path(str(path))
    assert judged(raised.value, failure_of(raised.value, IMPORT, "")).kind == REFUSAL
