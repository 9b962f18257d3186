"""PyTorch's models are compared with PyTorch."""

import subprocess
import sys

import pytest

from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.check_support import checked, found

pytestmark = pytest.mark.torch
ONLY = ("--oracles", "reference")
NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.{})

    def forward(self, rows):
        return self.body(rows).relu_().split(150, 1)

torch.manual_seed(0)
program = torch.export.export(Net(), (torch.randn(40, 300),))
"""
FAULT = """
from tvm import relax
from tvm.relax.frontend.torch.exported_program_translator import ExportedProgramImporter as Importer

create = Importer.create_convert_map
Importer.create_convert_map = lambda x: create(x) | {"tanh.default": x._unary_op(relax.op.erf)}
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    (plugin := tmp_path_factory.mktemp("plugin") / "fault.py").write_text(FAULT)
    with Runner(Installation(plugin=str(plugin))) as started:
        yield started


def test_a_script_that_imports_its_model_gets_its_wrong_layer_named(faulty, tmp_path):
    importing = (
        "from tvm.relax.frontend.torch import from_exported_program\n"
        "module = from_exported_program(program, keep_params_as_input=True)\n"
        "raise SystemExit('the rest is not run')\n"
    )
    summary = checked(faulty, tmp_path, NET.format("Tanh()") + importing, *ONLY)
    (node,) = summary["verdicts"][0]["wrong_nodes"]
    assert (node["name"], node["op"], node["fault"]) == ("body.1:tanh", "aten.tanh", "importer")
    assert [(x["ir"], x["operators"]) for x in summary["findings"]] == [("torch", ["aten.tanh"])]


def test_a_right_archive_is_clean(faulty, tmp_path):
    saving = NET.format("Sigmoid()") + "torch.export.save(program, 'net.pt2')"
    subprocess.run([sys.executable, "-c", saving], cwd=tmp_path, check=True)
    summary = checked(faulty, tmp_path, tmp_path / "net.pt2", *ONLY)
    (verdict,) = summary["verdicts"]
    assert (verdict["state"], verdict["compared_with"], found(summary)) == (
        "agrees",
        ("PyTorch",),
        [],
    )


SMALL = """
import torch
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

class Net(torch.nn.Module):
    def forward(self, x):
        return {}
"""


def test_a_named_program_keeps_the_options_of_its_own_import(runner, tmp_path):
    text = SMALL.format("x.tanh()") + (
        "first = torch.export.export(Net(), (torch.randn(3),))\n"
        "module = from_exported_program(first)\n"
        "module.show()\n"
        "second = torch.export.export(Net(), (torch.randn(3),))\n"
        "erf = lambda call, importer: importer._unary_op(relax.op.erf)(call)\n"
        "from_exported_program(second, custom_convert_map={'tanh.default': erf})\n"
    )
    first = checked(runner, tmp_path, text, *ONLY)
    assert first["verdicts"][0]["state"] == "agrees" and "--entry" in first["unchecked"][0]
    (second,) = checked(runner, tmp_path, text, "--entry", "second", *ONLY)["verdicts"]
    assert (second["state"], [x["fault"] for x in second["wrong_nodes"]]) == ("differs", [""])


def test_an_example_keeps_its_strides_at_every_size(runner, tmp_path):
    text = SMALL.format("x.t().view(-1)") + (
        "sizes = ({0: torch.export.Dim('N')},)\n"
        "torch.export.export(Net(), (torch.randn(3, 4).t(),), dynamic_shapes=sizes)\n"
    )
    summary = checked(runner, tmp_path, text, *ONLY)
    assert [verdict["state"] for verdict in summary["verdicts"]] == ["agrees", "agrees"]
    assert summary["verdicts"][1]["message"].endswith("=5)")


def test_an_importer_that_keeps_the_examples_size_is_caught(tmp_path):
    keeps = 'x._unary_op(lambda a: relax.op.divide(a, relax.const(4, "float32")))'
    fault = FAULT.replace("tanh.default", "div.Tensor").replace("x._unary_op(relax.op.erf)", keeps)
    (plugin := tmp_path / "keeps.py").write_text(fault)
    text = SMALL.format("x / x.shape[0]") + (
        "sizes = ({0: torch.export.Dim('N')},)\n"
        "torch.export.export(Net(), (torch.randn(4, 3),), dynamic_shapes=sizes)\n"
    )
    with Runner(Installation(plugin=str(plugin))) as runner:
        summary = checked(runner, tmp_path, text, *ONLY)
    assert [verdict["state"] for verdict in summary["verdicts"]] == ["agrees", "differs"]
    (wrong,) = summary["verdicts"][1]["wrong_nodes"]
    assert (wrong["op"], wrong["fault"]) == ("aten.div.Tensor", "importer") and wrong["finding"]


def test_a_node_that_fails_only_with_a_dynamic_dim_is_named_and_stored(runner, tmp_path):
    text = SMALL.format("x.relu()[x.shape[0] - 1] + 1") + (
        "sizes = ({0: torch.export.Dim('N')},)\n"
        "torch.export.export(Net(), (torch.randn(5, 3),), dynamic_shapes=sizes)\n"
    )
    (wrong,) = checked(runner, tmp_path, text, *ONLY)["verdicts"][0]["wrong_nodes"]
    assert (wrong["op"], wrong["fault"]) == ("aten.select.int", "importer") and wrong["finding"]
