"""Whether `check` names the first node that a planted fault spoils, and stores a small finding."""

from __future__ import annotations

import os
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

from benchmarks.setting import Clock, row
from fuzzer.campaign.planning import Request
from fuzzer.checking import files
from fuzzer.checking.checker import Checker
from fuzzer.checking.progress import CheckProgress
from fuzzer.cli.commands import check
from fuzzer.cli.commands.run import open_store
from fuzzer.store.log import Log
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner

_MOST_NODES = 3
_LAYER, _BLOCK = "/encoder/layer.0/", "model.transformer.h.0."
# Each fault, and the first node that it spoils, as read from the model's own graph.
FAULTS = {
    "minilm": {
        "onnx:Gather": "/embeddings/word_embeddings/Gather",
        "onnx:Pow": "/embeddings/LayerNorm/Pow",
        "onnx:MatMul": f"{_LAYER}attention/self/query/MatMul",
        "onnx:Transpose": f"{_LAYER}attention/self/Transpose",
        "onnx:Erf": f"{_LAYER}intermediate/intermediate_act_fn/Erf",
        "relax:mean": "/embeddings/LayerNorm/ReduceMean",
        "relax:sqrt": "/embeddings/LayerNorm/Sqrt",
        "relax:divide": "/embeddings/LayerNorm/Div",
        "relax:nn.softmax": f"{_LAYER}attention/self/Softmax",
        "relax:reshape": f"{_LAYER}attention/self/Reshape",
    },
    "resnet18": {
        "torch:convolution.default": "conv1:conv2d",
        "torch:_native_batch_norm_legit_no_training.default": "bn1:batch_norm",
        "torch:relu.default": "relu",
        "torch:add.Tensor": "layer1.0:add",
        "torch:addmm.default": "fc:linear",
        "relax:nn.conv2d": "conv1:conv2d",
        "relax:nn.relu": "relu",
        "relax:nn.max_pool2d": "maxpool:max_pool2d",
        "relax:mean": "pool:adaptive_avg_pool2d",
        "relax:matmul": "fc:linear",
    },
    "distilgpt2": {
        "torch:embedding.default": "model.transformer.wte:embedding",
        "torch:native_layer_norm.default": f"{_BLOCK}ln_1:layer_norm",
        "torch:addmm.default": f"{_BLOCK}attn.c_attn:addmm",
        "torch:bmm.default": f"{_BLOCK}attn:matmul",
        "torch:tanh.default": f"{_BLOCK}mlp.act:tanh",
        "relax:take": "model.transformer.wte:embedding",
        "relax:add": "model.transformer:add_1",
        "relax:nn.layer_norm": f"{_BLOCK}ln_1:layer_norm",
        "relax:permute_dims": f"{_BLOCK}attn:transpose",
        "relax:nn.softmax": f"{_BLOCK}attn:softmax",
    },
}


class _Named(BaseException):
    """The first wrong node has its finding, or none."""


def _listen(line: str) -> None:
    if "At fault:" in line or "none is stored" in line:
        raise _Named


def _checked(runner: Runner, path: Path, out: str) -> CheckProgress:
    check.configure(parser := ArgumentParser())
    options = parser.parse_args([str(path), "--out", out, "--oracles", "reference"])
    file = files.model_file(path, None)
    options.ir = [file.ir]
    progress = CheckProgress(store := open_store(options), time.monotonic())
    checker = Checker(runner, progress, log := Log(store.work / "campaign.log"), 1, _listen)
    runner.log = log.write
    with suppress(_Named):
        check.check_model(options, file, check.given_by(options), Request(options), checker)
    checker.close()
    return progress


def _trial(runner: Runner, path: Path, planted: str, right: str, out: str) -> bool:
    # Nothing that was built with another fault is left.
    runner.recycle()
    with Clock() as clock:
        progress = _checked(runner, path, out)
    if not (nodes := progress.answers[0].wrong_nodes):
        row(planted, f"MISSED: {progress.answers[0]}")
        return False
    finding = progress.store.findings.get((first := nodes[0]).finding)
    size = len(finding.trial.program.operators) if finding else 0
    good = first.name == right and 0 < size <= _MOST_NODES
    how = f"{first.name}, {first.fault or 'no finding'}, {size} nodes, {clock.seconds:.0f} CPU-s"
    row(planted, f"{'named' if good else 'MISSED'}: {how}")
    return good


def measure(name: str, path: Path, only: list[str]) -> None:
    faults = {fault: node for fault, node in FAULTS[name].items() if not only or fault in only}
    with tempfile.TemporaryDirectory() as scratch:
        (switch := Path(scratch, "planted")).write_text(next(iter(FAULTS[name])))
        os.environ["PLANTED"], named = str(switch), 0
        with Runner(Installation(plugin=str(Path(__file__).with_name("planted.py")))) as runner:
            for at, (planted, right) in enumerate(faults.items()):
                switch.write_text(planted)
                named += _trial(runner, path, planted, right, f"{scratch}/{at}")
    row(f"named, with a finding of at most {_MOST_NODES} nodes", f"{named} of {len(faults)}")
