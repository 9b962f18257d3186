"""An exported test must not pass for a change to TVM that is no fix."""

import subprocess
import sys

from fuzzer.cli import main
from tests.support import PLUGINS, ROOT


def export(suite, digest, *words):
    (folder,) = (ROOT / "crashes").glob(f"*-{digest}")
    return main.main(list(map(str, ["export", folder, "--pytest", suite, *words])))


def run_with(plugin, suite):
    """The process of the suite's one test, on a TVM that the plugin has changed."""
    (test,) = suite.iterdir()
    code = "import runpy, sys\nfor file in sys.argv[1:]: runpy.run_path(file, run_name='__main__')"
    command = [sys.executable, "-c", code, PLUGINS / plugin, test]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_refused_step_passes_the_test_and_does_not_shorten_it(tmp_path, capsys):
    assert export(tmp_path, "39fdbfab") == 0
    assert run_with("refused_step.py", tmp_path).returncode == 0
    (test,) = tmp_path.iterdir()
    whole = test.read_text()
    assert export(tmp_path, "39fdbfab", "--plugin", PLUGINS / "refused_step.py") == 2
    assert "give --tvm the one that it was found on" in " ".join(capsys.readouterr().err.split())
    assert test.read_text() == whole


def test_a_renamed_block_is_no_refusal(tmp_path):
    assert export(tmp_path, "19f786e7") == 0
    assert "has no block T_softmax_expsum" in run_with("renamed_block.py", tmp_path).stderr


def test_a_kernel_that_builds_at_last_must_be_right_too(tmp_path):
    assert export(tmp_path, "eeffa02d") == 0
    assert "AssertionError: wrong elements" in run_with("wrong_acos.py", tmp_path).stderr
