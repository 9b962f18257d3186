"""Whole campaigns, through the command line."""

import json
import signal
import subprocess

import psutil
import pytest

from fuzzer.cli import main
from fuzzer.feedback.learned import read_learned
from tests.support import ENVIRONMENT, PLUGINS, campaign, command, fuzzer, wait_until

SIGN = ("--ops", "SIGN,add", "--dtypes", "uint8", "--oracles", "reference", "--programs", 8)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_second_campaign_knows_what_the_first_found(tmp_path):
    status, first = campaign(tmp_path, *SIGN)
    assert (status, first["programs"], first["invalid"]) == (1, 8, 0)
    assert [(f["blame"], f["new"]) for f in first["findings"]] == [("sign", True)]
    status, second = campaign(tmp_path, *SIGN)
    assert status == 0
    assert [(f["id"], f["new"]) for f in second["findings"]] == [
        (first["findings"][0]["id"], False)
    ]
    stored = json.loads(fuzzer("list", "--json", cwd=tmp_path).stdout)["findings"]
    assert stored[0]["hits"] == first["findings"][0]["hits"] + second["findings"][0]["hits"]


def test_a_seed_gives_the_same_campaign(tmp_path):
    narrowing = ("--ops", "add,neg,transpose,reshape,exp", "--dtypes", "float32", "--programs", 9)
    narrowing += ("--oracles", "reference,opt-level,passes")
    first, second = (campaign(tmp_path / name, *narrowing)[1] for name in "ab")
    for key in ("operators", "comparisons", "passes"):
        assert first[key] == second[key]
    assert all(counts["compiled"] + counts["screened"] for counts in first["comparisons"].values())
    assert 0 < first["cpu_seconds"] < 3 * first["wall_seconds"]


def start_hanging(out):
    """A campaign whose worker has confirmed a hang, and is reducing it."""
    arguments = ("--out", out, "--jobs", 1, "--seed", 1, "--json", "--minutes", 1.6)
    arguments += ("--ops", "minimum", "--oracles", "reference", "--plugin", PLUGINS / "hang.py")
    process = subprocess.Popen(command(*arguments), env=ENVIRONMENT, stdout=subprocess.PIPE)
    wait_until(lambda: process.poll() or list(out.glob("crashes/.work/unfinished/*.json")))
    return process, psutil.Process(process.pid).children(recursive=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_a_summary_and_keeps_what_is_unreduced(tmp_path, number):
    process, family = start_hanging(tmp_path)
    process.send_signal(number)
    result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["unreduced"]) == (1, 1)
    assert [(f["kind"], f["new"], f["reduced"]) for f in result["findings"]] == [
        ("hang", True, False)
    ]
    assert len(list(tmp_path.glob("crashes/.work/unfinished/*.json"))) == 1
    wait_until(lambda: all(map(is_gone, family)))


def test_after_kill_9_no_worker_lives_on_and_the_next_campaign_finishes_the_work(tmp_path):
    process, family = start_hanging(tmp_path)
    assert len(family) >= 2
    process.kill()
    process.communicate()
    wait_until(lambda: all(map(is_gone, family)))
    # It draws no `minimum` itself.
    status, result = campaign(
        tmp_path,
        "--programs",
        1,
        "--ops",
        "add",
        "--oracles",
        "reference",
        "--plugin",
        PLUGINS / "hang.py",
    )
    assert (status, [f["kind"] for f in result["findings"]]) == (1, ["hang"])
    assert not list(tmp_path.glob("crashes/.work/unfinished/*"))


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--ops", "matmull"], "did you mean matmul"),
        (["--oracles", "pases"], "did you mean passes"),
        (["--dtypes", "float23"], "float32"),
        (["--plugin", "absent.py"], "no such file"),
        (["--tvm", "/absent/python"], "/absent/python"),
        (["repaly"], "did you mean replay"),
    ],
)
def test_a_bad_call_gets_the_nearest_names(arguments, hint, capsys):
    assert main.main(arguments) == 2
    assert hint in capsys.readouterr().err


def test_an_unknown_pass_gets_the_nearest_names(tmp_path):
    done = fuzzer("--passes", "FoldConstants", "--jobs", 1, "--programs", 1, cwd=tmp_path)
    assert (done.returncode, "did you mean FoldConstant" in done.stderr) == (2, True)


def test_a_broken_plugin_is_named_with_its_line(tmp_path):
    (tmp_path / "broken.py").write_text("x = 1\nraise ValueError('no good')\n")
    done = fuzzer("--plugin", "broken.py", "--jobs", 1, "--programs", 1, cwd=tmp_path)
    assert (done.returncode, "line 2: ValueError: no good" in done.stderr) == (2, True)


def test_a_campaign_that_compares_nothing_is_an_error(tmp_path):
    (tmp_path / "idle.py").write_text(
        "import tvm\nPASSES = {'Idle': lambda: tvm.transform.Sequential([])}"
    )
    done = fuzzer(
        *("--plugin", "idle.py", "--oracles", "passes", "--passes", "idle", "--ops", "add"),
        *("--jobs", 1, "--programs", 3),
        cwd=tmp_path,
    )
    assert (done.returncode, "nothing was tested" in done.stderr) == (2, True)


def test_a_tvm_that_cannot_be_imported_is_refused(tmp_path):
    (tmp_path / "tvm.py").write_text("raise ImportError('libtvm.so: cannot open')")
    environment = {**ENVIRONMENT, "PYTHONPATH": f"{tmp_path}:{ENVIRONMENT['PYTHONPATH']}"}
    done = subprocess.run(command("doctor"), env=environment, capture_output=True, text=True)
    assert (done.returncode, "libtvm.so: cannot open" in done.stderr) == (2, True)


def test_a_baseline_that_passes_reuse_is_one_comparison(tmp_path):
    narrowing = ("--ops", "add,neg,reshape", "--dtypes", "float32", "--programs", 16)
    _, result = campaign(tmp_path, *narrowing, "--oracles", "reference,passes")
    assert result["comparisons"]["passes"]["compiled"]
    assert result["comparisons"]["reference"]["compiled"] <= result["programs"]


def test_a_campaign_keeps_the_seeds_of_a_plugins_pass(tmp_path):
    plugin = ("--plugin", PLUGINS / "operand_swaps.py", "--passes", "SwapAdd")
    campaign(tmp_path, *plugin, "--oracles", "passes", "--ops", "add,neg", "--programs", 8)
    seeds = [read_learned(path) for path in tmp_path.glob("corpus/learned/*.json")]
    assert ("relax", "SwapAdd", "add") in [seed.pattern for seed in seeds]


def test_a_campaign_leaves_no_temporary_file(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    arguments = ("--out", tmp_path, "--jobs", 2, "--programs", 2, "--ops", "add", "--no-coverage")
    environment = {**ENVIRONMENT, "TMPDIR": str(scratch)}
    done = subprocess.run(command(*arguments, "--oracles", "reference"), env=environment)
    assert done.returncode in (0, 1) and not list(scratch.iterdir())
