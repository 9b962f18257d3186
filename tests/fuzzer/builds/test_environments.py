"""`env add` when things go wrong, and how the options choose a TVM. Nothing is downloaded here,
beyond what the `python_019` fixture needs."""

import fcntl
import os
import re
import signal
import subprocess
import time
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest

from fuzzer.builds import choosing, environments
from fuzzer.builds.releases import RELEASES
from fuzzer.cli import main
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from tests.support import ENVIRONMENT, ROOT, command


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my caché"))
    environments.root().mkdir(parents=True)
    return environments.root()


def adding(cache, wheels):
    """`env add 0.19`, with pip kept to one folder of wheels."""
    variables = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("PIP_")}
    variables |= {
        "XDG_CACHE_HOME": str(cache.parents[1]),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command("env", "add", "0.19"), env=variables, **pipes)


def chosen(tvm=None, ir="relax"):
    return choosing.for_languages(Namespace(tvm=tvm, plugin=None, ir=[ir]))


def test_a_wheel_with_another_hash_is_refused_and_nothing_is_left(cache, tmp_path):
    for package in RELEASES["0.19"].packages:
        name, version = package.replace("-", "_").split("==")
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("readme.txt", "not the pinned build")
    # What a killed attempt leaves.
    (cache / "0.19" / "bin").mkdir(parents=True)
    assert environments.named("0.19").state == environments.INCOMPLETE
    with adding(cache, tmp_path) as process:
        output = process.stdout.read()
    assert process.returncode == 2
    assert "third party" in output and "DO NOT MATCH THE HASHES" in output
    assert environments.named("0.19").state == environments.ABSENT


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_addition_leaves_nothing(cache, tmp_path, number):
    with adding(cache, tmp_path) as process:
        while process.poll() is None and not (cache / "0.19" / "bin").exists():
            time.sleep(0.02)
        process.send_signal(number)
        output = process.stdout.read()
    assert process.returncode == 2 and "interrupted" in output
    assert not (cache / "0.19").exists()


def test_a_second_addition_waits_and_uses_the_first(python_019, cache, tmp_path):
    with (cache / "0.19.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = adding(cache, tmp_path)
        first_line = process.stdout.readline()
        (cache / "0.19").symlink_to(Path(python_019).parents[1])
    output = process.communicate()[0]
    assert first_line.startswith("Waiting")
    assert process.returncode == 0 and "already ready" in output


def test_a_python_without_wheels_is_excluded_and_refused_at_once(cache, monkeypatch):
    major, minor = environments.NEWEST_PYTHON
    assert f',<{major}.{minor + 1}"' in (ROOT / "pyproject.toml").read_text()
    monkeypatch.setattr(environments, "NEWEST_PYTHON", (3, 9))
    with pytest.raises(SetupError, match=r"add it with Python 3\.9 or older"):
        environments.named("0.25").add()
    assert not (cache / "0.25").exists()


def test_the_hashes_are_those_of_the_named_packages():
    release = RELEASES["0.19"]
    hashed = re.findall(r"^(\S+) \\\n +--hash=sha256:", release.hashes.read_text(), re.M)
    assert sorted(hashed) == sorted(release.packages)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--ir", "relay"], "no Relay; get one that has with: python -m fuzzer env add 0.19"),
        (["--tvm", "0.25"], "not added; run: python -m fuzzer env add 0.25"),
        (["--tvm", "0.3"], "neither an interpreter nor one of 0.19, 0.25"),
        (["env", "add", "../0.19"], "unknown environment"),
    ],
)
def test_what_is_missing_is_said_in_one_line(cache, tmp_path, monkeypatch, capsys, words, advice):
    monkeypatch.chdir(tmp_path)
    assert main.main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert advice in line


def test_the_options_choose_a_tvm(python_019):
    assert chosen() == Installation()
    folder = str(Path(python_019).parents[1])
    for installation in (chosen(ir="relay"), chosen("0.19"), chosen(python_019), chosen(folder)):
        assert installation.python == python_019


def test_an_environment_is_listed_until_its_interpreter_goes(python_019, cache, capsys):
    (cache / "0.19" / "bin").mkdir(parents=True)
    (cache / "0.19" / "environment.json").symlink_to(
        Path(python_019).parents[1] / "environment.json"
    )
    (link := cache / "0.19" / "bin" / "python").symlink_to(python_019)
    assert main.main(["env", "list"]) == 0
    assert re.search(r"0.19 +ready.*0.25 +not added", capsys.readouterr().out, re.S)
    link.unlink()
    with pytest.raises(SetupError, match="incomplete"):
        chosen("0.19")


def test_pythonpath_reaches_an_interpreter_but_not_an_environment(
    python_019, tmp_path, monkeypatch
):
    (tmp_path / "tvm.py").write_text("raise ImportError('the fork is not built')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(SetupError, match="the fork is not built"):
        Runner(chosen(python_019))
    with Runner(chosen("0.19")) as runner:
        assert runner.build.irs == ("relax", "relay")


def test_an_environment_does_not_load_a_library_of_the_users(tmp_path, monkeypatch):
    (tmp_path / "libtvm.so").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:/opt/drivers")
    seen = (Installation(isolated=each).variables()["LD_LIBRARY_PATH"] for each in (True, False))
    assert list(seen) == ["/opt/drivers", f"{tmp_path}:/opt/drivers"]
