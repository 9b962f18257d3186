"""Campaigns on a real Dask scheduler. Everything listens on loopback alone."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import psutil
import pytest

from fuzzer.campaign.messages import Plan
from fuzzer.cluster.routing import richness, suited
from fuzzer.store.store import Store
from oracles.catalogue.target_kinds import NATIVE
from oracles.checks.oracle import Scope
from tests.samples import SWAPS
from tests.support import ENVIRONMENT, ROOT, command, fuzzer

# Dask serves HTTP even without a dashboard, by default on every interface.
LOOPBACK = "host='127.0.0.1', dashboard=False, dashboard_address='127.0.0.1:0'"
SERVE = """
import asyncio, distributed, sys
async def main():
    async with distributed.{} as node:
        print(node.address, flush=True)
        await node.finished()
asyncio.run(main())
"""
SMALL = (
    "--oracles",
    "passes",
    "--passes",
    "SwapSubtract",
    "--ops",
    "subtract",
    "--dtypes",
    "int32",
)
STALLING = f"""
import os, pathlib, runpy, time

swap = runpy.run_path({str(SWAPS)!r})["PASSES"]["SwapSubtract"]


def stalling():
    def apply(module):
        if (marks := os.environ.get("STALLS_IN")) and "subtract" in module.script():
            with open(marks, "a") as file:
                print(os.getpid(), file=file)
            time.sleep(600 * (len(set(pathlib.Path(marks).read_text().split())) > 1))
        return swap()(module)

    import tvm
    return tvm.transform.module_pass(lambda module, _: apply(module), opt_level=0, name="Swap")


PASSES = {{"SwapSubtract": stalling}}
"""


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        scheduler = SERVE.format(f"Scheduler({LOOPBACK}, port=0)")
        self.scheduler = self.start([sys.executable, "-c", scheduler], {"PYTHONPATH": ""})
        self.address = self.scheduler.stdout.readline().strip()

    def start(self, words, variables, stderr=subprocess.DEVNULL):
        environment = {**ENVIRONMENT, "TMPDIR": str(self.folder), **variables}
        process = subprocess.Popen(
            words,
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def worker(self, name, python=sys.executable, **variables):
        code = SERVE.format(f"Worker({self.address!r}, {LOOPBACK}, nthreads=1, name={name!r})")
        process = self.start([python, "-c", code], variables)
        assert process.stdout.readline().startswith("tcp://127.0.0.1:")
        return process

    def campaign(self, *words):
        words = command("--cluster", self.address, "--out", self.folder, "--json", *SMALL, *words)
        return self.start(words, {}, subprocess.PIPE)


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def until(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_killed_worker_loses_no_finding_and_the_other_goes_on(cluster, tmp_path):
    # This plugin is not where the coordinator has it by the time that the workers start.
    plugin = shutil.copy(SWAPS, tmp_path / "swaps.py")
    run = cluster.campaign("--plugin", plugin, "--minutes", 10, "--seed", 1)
    assert "no workers" in run.stderr.readline()
    os.remove(plugin)
    first = cluster.worker("first")
    (found,) = until(lambda: Store(tmp_path).findings.values() or run.poll())
    second = cluster.worker("second")
    theirs = psutil.Process(first.pid).children(recursive=True)
    first.kill()
    assert any("Worker first (" in line and "has left" in line for line in run.stderr)
    until(lambda: all(map(is_gone, theirs)))

    def programs():
        (record,) = (tmp_path / "crashes" / ".work" / "history").glob("*.json")
        return record.stat().st_mtime, json.loads(record.read_text())["programs"]

    left = time.time()
    before = until(lambda: (now := programs())[0] > left and now)[1]
    until(lambda: programs()[1] > before)
    run.terminate()
    summary = json.loads(run.communicate()[0])
    assert run.returncode == 1
    assert [finding["id"] for finding in summary["findings"]] == [found.id]
    assert (found.blame, found.plugin) == ("SwapSubtract", str(plugin))
    assert not any("fuzzer-plugin-" in suspect.file for suspect in found.diagnosis.suspects)
    assert list(Store(tmp_path).findings) == [found.id]
    until(lambda: not psutil.Process(second.pid).children())


def test_a_failure_that_a_lost_worker_had_in_hand_goes_to_another(cluster, tmp_path):
    # The first worker stalls as it confirms: in the second process that meets the pass's fault.
    (plugin := tmp_path / "stalling.py").write_text(STALLING)
    words = "--plugin", plugin, "--programs", 1, "--seed", 1
    first = cluster.worker("first", STALLS_IN=str(marks := tmp_path / "marks"))
    run = cluster.campaign(*words)
    until(lambda: marks.exists() and len(set(marks.read_text().split())) > 1)
    cluster.worker("second")
    first.kill()
    summary = json.loads(run.communicate()[0])
    assert [finding["blame"] for finding in summary["findings"]] == ["SwapSubtract"]


def test_workers_with_another_tvm_or_another_version_are_refused_by_name(cluster, tmp_path):
    for package in ("fuzzer", "generators", "oracles"):
        shutil.copytree(ROOT / package, tmp_path / "other" / package)
    (tmp_path / "other" / "oracles" / "newer.py").write_text("ADDED = 1\n")
    relabel = "import os\ntvm.__version__ = os.environ.get('RELABEL', tvm.__version__)\n"
    (plugin := tmp_path / "relabel.py").write_text(SWAPS.read_text() + relabel)
    cluster.worker("patched", PYTHONPATH=str(tmp_path / "other"))
    cluster.worker("older", RELABEL="0.1")
    run = cluster.campaign("--plugin", plugin, "--programs", 1)
    lines = run.communicate()[1].splitlines()
    assert run.returncode == 2
    assert any(x.startswith("Worker patched") and "of this project" in x for x in lines)
    assert any(x.startswith("Worker older") and "it has TVM 0.1 " in x for x in lines)
    assert "every worker of the cluster was refused" in lines[-1]


def test_a_worker_may_have_another_python(cluster, other_python):
    cluster.worker("other", other_python)
    run = cluster.campaign("--plugin", SWAPS, "--programs", 4, "--seed", 1)
    output, errors = run.communicate(timeout=300)
    assert run.returncode == 1, errors
    assert [finding["blame"] for finding in json.loads(output)["findings"]] == ["SwapSubtract"]


def test_the_manuals_commands_listen_only_where_they_are_told(cluster):
    manual = (ROOT / "docs" / "cluster.md").read_text().replace("\\\n", "")
    manual = re.sub(
        r"10\.0\.0\.\d+", "127.0.0.1", manual.replace("tcp://10.0.0.1:8786", cluster.address)
    )
    scheduler, worker = (
        [sys.executable, "-m", *shlex.split(line, comments=True)]
        for line in re.findall(r"^dask .*", manual, re.M)
    )
    for words, ready in (([*scheduler, "--port", "0"], "dashboard at"), (worker, "Registered to")):
        process = cluster.start(words, {}, subprocess.PIPE)
        assert any(ready in line for line in process.stderr)
        family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        sockets = [one for member in family for one in member.net_connections()]
        process.terminate()
        process.wait()
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_an_empty_address_starts_no_cluster(tmp_path):
    done = fuzzer("--cluster", "", "--out", tmp_path)
    assert done.returncode == 2 and "needs a scheduler's address" in done.stderr


def test_gpu_work_goes_to_the_workers_that_have_a_gpu(runner):
    bare, emulating, real = builds = [
        replace(runner.build, devices=devices)
        for devices in ({}, {"cuda": ("emulator",), "opencl": ("pocl",)}, {"cuda": (NATIVE,)})
    ]
    plan = Plan(1, Scope(real), None, ("reference", "targets"))
    assert max(builds, key=richness) is real
    assert suited(plan, "reference", builds) == [True, True, True]
    assert suited(plan, "targets", builds) == [False, False, True]
    assert suited(plan, "targets", [bare, emulating]) == [False, True]
    opencl = replace(plan, scope=Scope(real, targets=("opencl",)))
    assert suited(opencl, "targets", builds) == [False, True, False]


def test_a_campaign_whose_last_worker_is_refused_later_fails(cluster, tmp_path):
    (plugin := tmp_path / "relabel.py").write_text(
        f"{SWAPS.read_text()}import os\ntvm.__version__ += os.environ.get('RELABEL', '')\n"
    )
    first = cluster.worker("first")
    run = cluster.campaign("--plugin", plugin, "--minutes", 10)
    until(lambda: Store(tmp_path).findings or run.poll())
    cluster.worker("other", RELABEL=".1")
    assert any("is refused" in line for line in run.stderr)
    first.kill()
    assert "every worker of the cluster was refused" in run.communicate()[1]
    assert run.returncode == 2
