"""The findings that `check` names are the model's own bugs, and all of them.

TVM 0.27 ignores a Resize's `antialias`, and is wrong where a size times its scale is not whole.
"""

from pathlib import Path

import pytest

from fuzzer.store.finding import read_finding
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.check_support import checked
from tests.fuzzer.checking.test_whole_models import HEAD, ONLY, chain, wrong
from tests.support import PLUGINS


def resizing(side, *steps):
    """Each step is a scale, and whether to antialias."""
    scales = ", ".join(f"float[4] s{at} = {{1, 1, {x}, {x}}}" for at, (x, _) in enumerate(steps))
    nodes = "".join(
        f'[layer{at}] t{at + 1} = Resize<mode = "linear", antialias = {on}>(t{at}, , s{at})\n'
        for at, (_, on) in enumerate(steps)
    )
    head = f"net (float[1,3,{side},{side}] t0) => (float[1,3,?,?] t{len(steps)})"
    return f"{HEAD}{head} <{scales}> {{\n{nodes}}}"


def named(summary):
    """Each wrong node, and whether its finding is about `antialias`."""
    paths = {x["id"]: Path(x["path"]) for x in summary["findings"]}
    return [
        (x["name"], "antialias" in read_finding(paths[x["finding"]]).trial.program.nodes[0].attrs)
        for x in summary["verdicts"][0]["wrong_nodes"]
    ]


@pytest.mark.parametrize(
    ("side", "steps", "expected"),
    [
        pytest.param(80, [(0.4, 0)], [], id="only a crop is wrong"),
        pytest.param(80, [(0.4, 1)], [("layer0", True)], id="a crop has another bug too"),
        pytest.param(65, [(0.5, 1)], [("layer0", True), ("layer0", False)], id="two in one node"),
        pytest.param(
            64,
            [*[(0.5, 1)] * 3, (1.3, 0)],
            [("layer0", True), ("layer1", True), ("layer2", True), ("layer3", False)],
            id="another after many of one",
        ),
    ],
)
def test_a_resize_is_blamed_for_what_it_meets(runner, tmp_path, side, steps, expected):
    assert named(checked(runner, tmp_path, resizing(side, *steps), *ONLY)) == expected


def test_a_wrong_node_does_not_hide_two_that_fail_together(tmp_path):
    with Runner(Installation(plugin=str(PLUGINS / "model_faults.py"))) as faulty:
        summary = checked(faulty, tmp_path, chain("Erf", "Tanh", "Neg", "Sin"), *ONLY)
    assert wrong(summary) == [("layer0", "Erf", "importer"), ("layer3", "Sin", "importer")]


@pytest.mark.torch
def test_a_required_argument_that_is_none_reaches_the_finding(runner, tmp_path):
    script = """
    import torch
    net = torch.nn.Upsample(scale_factor=1.5, mode="bilinear")
    program = torch.export.export(net, (torch.arange(9.0).reshape(1, 1, 3, 3),))
    """
    summary = checked(runner, tmp_path, script, *ONLY)
    assert [x["operators"] for x in summary["findings"]] == [["aten.upsample_bilinear2d"]]
