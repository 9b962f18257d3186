"""Ways to state a program, and to call the command line."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from generators.core.dtypes import STANDARD
from generators.core.profile import Profile
from generators.core.strategies import drawer
from generators.graph.operator import OPERATORS
from generators.graph.profile import FEATURES
from generators.graph.program import Call, Param, Program
from oracles.config import WITNESS, Config
from oracles.judging.bench import Trial
from oracles.outcome import Failed

ROOT = Path(__file__).parents[1]
PLUGINS = ROOT / "tests" / "plugins"
ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep),
}


def call(results, op, *args, **attrs):
    return Call(tuple(results.split()), op, args, {**OPERATORS[op].attrs, **attrs})


def trial(inputs, *calls, subject=None, baseline=WITNESS, outputs=None, constants=()):
    """Parameters take their types from `inputs`. Those named w0, w1 and so on are weights."""
    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    params = tuple(Param(n, a.shape, a.dtype.name, weight=n[0] == "w") for n, a in inputs.items())
    program = Program(params, tuple(constants), calls, outputs or calls[-1].results)
    return Trial("reference", program, (inputs,), baseline, subject or Config())


IN_RELAX = tuple(name for name, operator in OPERATORS.items() if not operator.only_in_relay)


def profile_of(ir="relax", operators=IN_RELAX, dtypes=STANDARD, **named):
    """Of graphs. By default with every operator, dtype and feature."""
    usual = {"permitted": frozenset(OPERATORS), "features": frozenset(FEATURES)}
    return Profile(ir, operators, dtypes, **usual | named)


def examples(strategy, seed):
    draw = drawer(strategy, seed)
    while True:
        yield draw()


def inferred(runner, program):
    """The types that Relax gives the outputs, or its failure."""
    try:
        return runner.builder(program, {}, runner.fast_paths).result_types(Config())
    except Failed as failed:
        return failed.failure


def command(*arguments):
    return [sys.executable, "-m", "fuzzer", *map(str, arguments)]


def fuzzer(*arguments, cwd=None):
    return subprocess.run(
        command(*arguments), cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=600
    )


def campaign(out, *arguments, measured=False):
    """The exit status and the JSON of a seeded campaign with one worker."""
    # Coverage adds a second to the start, and these campaigns last a few.
    arguments = arguments if measured else (*arguments, "--no-coverage")
    done = fuzzer("--out", out, "--jobs", 1, "--seed", 1, "--json", *arguments)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def switched(folder, *faults):
    """A copy of the plugin `switched.py`, with these faults on."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "faults.txt").write_text("\n".join(faults))
    return Path(shutil.copy(PLUGINS / "switched.py", folder))


def shipped(prefix):
    """The folder of the oldest finding in crashes/ whose id starts so."""
    folders = (ROOT / "crashes").glob(f"{prefix}*")
    return min(folders, key=lambda x: json.loads((x / "finding.json").read_text())["found"])


def with_shipped(out, prefix):
    """A copy of a shipped finding in `out`."""
    return shutil.copytree(shipped(prefix), out / "crashes" / shipped(prefix).name)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
