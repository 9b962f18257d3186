"""The user's own modules, where they have the names of ours."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.scripts import repro_script
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.check_support import checked, found, function
from tests.samples import SWAPS, swapped
from tests.support import ENVIRONMENT, call, trial

MODULES = {
    "generators.py": "WHOSE = 'mine'",
    "fuzzer/__init__.py": "",
    "fuzzer/tools.py": "WHOSE = 'mine'",
    "oracles/__init__.py": "from . import config\nfrom oracles.config import WHOSE",
    "oracles/config.py": "WHOSE = 'mine'\nclass Config: pass",
    "oracles/outcome.py": "from generators import WHOSE",
}
IMPORTS = """
import importlib, pickle
import generators, fuzzer.tools, oracles.config
from oracles.config import Config

by_name = importlib.import_module("generators")
assert generators.WHOSE == fuzzer.tools.WHOSE == oracles.WHOSE == by_name.WHOSE == "mine"
assert type(pickle.loads(pickle.dumps(Config()))) is oracles.config.Config
"""
PASSES = """
import tvm

@tvm.transform.module_pass(opt_level=0)
def late(module, context):
    from oracles.outcome import WHOSE
    raise NotImplementedError(WHOSE)

@tvm.transform.module_pass(opt_level=0)
def lacking(module, context):
    import no_such_module

PASSES = {"Late": lambda: late, "Lacking": lambda: lacking}
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in MODULES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_plugin_gets_its_modules_and_we_get_ours(folder):
    (plugin := folder / "plugin.py").write_text(IMPORTS + PASSES)
    case = trial({"x0": np.ones(2, "float32")}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(plugin))) as runner:
        late, lacking = (
            judge(runner, replace(case, subject=Config(passes=(Step(name),)))).failure
            for name in ("Late", "Lacking")
        )
        assert (late.kind, late.message) == ("refusal", "NotImplementedError: mine")
        assert (lacking.kind, lacking.culprit) == ("internal-error", "Lacking")
        # Reading a model imports modules of ours that nothing has imported yet.
        model = function('x: R.Tensor((2,), "int8")', "y = R.add(x, x)")
        assert not found(checked(runner, folder, model, "--oracles", "reference"))


def test_a_checked_file_gets_the_modules_and_files_beside_it(folder):
    (folder / "size.txt").write_text("2")
    size = "import pathlib\nN = int(pathlib.Path(__file__).with_name('size.txt').read_text())\n"
    model = function('x: R.Tensor((N,), "int8")', "y = R.add(x, x)")
    with Runner(Installation()) as runner:
        assert not found(checked(runner, folder, IMPORTS + size + model, "--oracles", "reference"))


def test_the_script_of_a_finding_loads_such_a_plugin(folder):
    (plugin := folder / "plugin.py").write_text(SWAPS.read_text() + IMPORTS)
    (script := folder / "crashes" / "repro.py").parent.mkdir()
    script.write_text(repro_script(swapped()))
    words = [sys.executable, script, plugin]
    done = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    assert "Mismatched elements" in done.stderr
