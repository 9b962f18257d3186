"""Faults of our own, planted through --plugin, must be found, reduced, blamed and stored once."""

import subprocess
import sys

import pytest

from tests.support import PLUGINS, campaign, fuzzer

STATIC = ("--oracles", "reference", "--dtypes", "float32,int32")
FAULTS = {
    "wrong_on_long_axes": ("wrong-result", "subtract", "--ops", "add,subtract,neg", *STATIC),
    "wrong_on_one_value": ("wrong-result", "negative", "--ops", "add,neg", *STATIC),
    "slightly_off": ("wrong-result", "exp", "--ops", "add,exp", *STATIC),
    "segfault": ("crash", "maximum", "--ops", "add,maximum", *STATIC),
    "hang": ("hang", "minimum", "--ops", "add,minimum", *STATIC),
    "operand_swaps": (
        *("wrong-result", "SwapSubtract", "--ops", "add,subtract,multiply"),
        *("--oracles", "passes", "--passes", "SwapAdd,SwapSubtract"),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_reduced_blamed_and_stored_once(fault, tmp_path):
    kind, blame, *narrowing = FAULTS[fault]
    plugin = PLUGINS / f"{fault}.py"
    programs = {"wrong_on_long_axes": 40}.get(fault, 16)
    status, result = campaign(tmp_path, "--plugin", plugin, "--programs", programs, *narrowing)

    assert (status, result["invalid"]) == (1, 0)
    assert [(f["kind"], f["blame"]) for f in result["findings"]] == [(kind, blame)]
    (finding,) = result["findings"]
    assert len(finding["operators"]) == 1
    assert [path.name for path in (tmp_path / "crashes").glob("[!.]*")] == [finding["id"]]
    if fault == "slightly_off":
        assert fuzzer("replay", finding["path"], "--plugin", plugin).returncode == 1
        # The finding names its plugin, but only --plugin loads one.
        assert fuzzer("replay", finding["path"]).returncode == 125
        (mended := tmp_path / plugin.name).write_text("")
        assert fuzzer("replay", finding["path"], "--plugin", mended).returncode == 0
        script = [sys.executable, f"{finding['path']}/repro.py"]
        assert b"wrong elements" in subprocess.run(script, capture_output=True).stderr
        assert subprocess.run([*script, mended]).returncode == 0


def test_a_sound_pass_raises_nothing(tmp_path):
    status, result = campaign(
        tmp_path,
        *("--plugin", PLUGINS / "operand_swaps.py", "--programs", 16),
        *("--ops", "add,subtract,multiply", "--oracles", "passes", "--passes", "SwapAdd"),
    )
    assert (status, result["findings"]) == (0, [])
    assert result["passes"]["SwapAdd"]["changed"] > 3
