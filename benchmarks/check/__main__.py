"""python -m benchmarks.check [cost] [faults] [scaling] [--models A,B] [--folder DIR]"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import threading
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.check import faults
from benchmarks.setting import row
from oracles.sandbox.watch import cpu_seconds_with_children

_HERE = Path(__file__).parent
_FILES = {"minilm": "minilm.onnx", "resnet18": "resnet18.pt2", "distilgpt2": "distilgpt2.pt2"}
_VERDICT = ": the whole model "


@dataclass
class _Watched:
    cpu_seconds: float = 0.0
    # The peak, over all its processes, with shared pages counted once.
    megabytes: float = 0.0
    line: str = ""


def _watch(command: Sequence[object]) -> _Watched:
    """Measure a command up to the line of its first verdict, and then end it."""
    watched, done = _Watched(), threading.Event()

    def sample(process: psutil.Process) -> None:
        while not done.wait(0.5):
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                size = sum(member.memory_full_info().pss for member in family) / 1e6
                watched.megabytes = max(watched.megabytes, size)

    with subprocess.Popen(
        [sys.executable, *map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "COLUMNS": "1000"},
    ) as process:
        assert process.stdout
        threading.Thread(target=sample, args=(psutil.Process(process.pid),)).start()
        for watched.line in process.stdout:
            if _VERDICT in watched.line:
                watched.cpu_seconds = cpu_seconds_with_children(process.pid)
                process.terminate()
                break
        else:
            done.set()
            raise SystemExit(f"{command[0]} ended with no verdict: {watched.line}")
        done.set()
        process.communicate()
    return watched


def _check(path: Path) -> _Watched:
    with tempfile.TemporaryDirectory() as out:
        return _watch(["-m", "fuzzer", "check", path, "--out", out])


def _cost(path: Path) -> None:
    plain, ours = _watch([_HERE / "plain.py", path]), _check(path)
    for name, each in (("the plain script", plain), ("check", ours)):
        row(name, f"{each.cpu_seconds:.1f} CPU-s, {each.megabytes:.0f} MB: {each.line.strip()}")
    ratios = ours.cpu_seconds / plain.cpu_seconds, ours.megabytes / plain.megabytes
    row("check over the script", "{:.2f} in time, {:.2f} in memory".format(*ratios))


def _chain(suffix: str, layers: int) -> str:
    if suffix == ".onnxtxt":
        nodes = "".join(f"p{i} = MatMul(x{i}, w)\nx{i + 1} = Tanh(p{i})\n" for i in range(layers))
        ends = f"(float[4,16] x0, float[16,16] w) => (float[4,16] x{layers})"
        return f'<ir_version: 8, opset_import: ["" : 18]>\nchain {ends} {{\n{nodes}}}'
    lines = "".join(f"    x{i + 1} = R.tanh(R.matmul(x{i}, w))\n" for i in range(layers))
    params = 'x0: R.Tensor((4, 16), "float32"), w: R.Tensor((16, 16), "float32")'
    return f"@R.function\ndef main({params}):\n{lines}    return x{layers}\n"


def _scaling(folder: Path) -> None:
    for suffix in (".onnxtxt", ".py"):
        for layers in (1, 100, 1000):
            (path := folder / f"chain{suffix}").write_text(_chain(suffix, layers))
            watched = _check(path)
            figure = f"{watched.cpu_seconds:.1f} CPU-s: {watched.line.strip()[:120]}"
            row(f"{suffix}, {2 * layers} nodes", figure)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cost", "faults", "scaling"])
    parser.add_argument("--models", default=",".join(_FILES))
    parser.add_argument("--folder", type=Path, help="where to keep the models between runs")
    parser.add_argument("--only", type=lambda x: x.split(","), default=[], help="these faults")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in options.models.split(",") if {"cost", "faults"} & set(options.parts) else ():
            if not (path := folder / _FILES[name]).exists():
                subprocess.run([sys.executable, _HERE / "models.py", name, path], check=True)
            print(name, flush=True)
            if "cost" in options.parts:
                _cost(path)
            if "faults" in options.parts:
                faults.measure(name, path, options.only)
        if "scaling" in options.parts:
            print("The first verdict on a chain of layers")
            _scaling(Path(scratch))


main()
