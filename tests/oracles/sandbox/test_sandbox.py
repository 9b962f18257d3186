import json
import pickle
import pickletools
import socket
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import Failed
from oracles.sandbox import watch, wire
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import SWAPS
from tests.support import ENVIRONMENT, PLUGINS, call, trial, wait_until


def test_a_runaway_allocation_costs_one_program(monkeypatch):
    monkeypatch.setattr(watch, "MAX_MEMORY", 1 << 30)
    case = trial({"x0": np.ones(2, "float32")}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "greedy.py"))) as runner, runner.waiting(100):
        failure = judge(runner, replace(case, subject=Config(passes=(Step("Greedy"),)))).failure
        assert (failure.kind, failure.culprit) == ("crash", "Greedy")
        assert "runaway allocation" in failure.message
        assert judge(runner, case).executed


def test_the_child_for_drivers_outlives_the_usual_one_but_confirms_nothing():
    with Runner(Installation()) as runner:
        system = runner.service("os")
        with runner.with_drivers():
            kept = system.getpid()
            with runner.fresh(), runner.with_drivers():
                assert system.getpid() != kept
        assert system.getpid() != kept
        with pytest.raises(Failed):
            runner.tvm.abort()
        runner.tidy()
        with runner.with_drivers():
            assert system.getpid() == kept
        # It would lack what the fork server has imported since.
        runner.service("colorsys")
        assert not psutil.pid_exists(kept)


def test_the_place_of_a_crash_is_read_from_tvms_backtrace():
    output = """!!!!!!! Segfault encountered !!!!!!!
  File "./signal/../sysdeps/unix/sysv/linux/x86_64/libc_sigaction.c", line 0, in 0x00007f63de45b04f
  File "<unknown>", line 0, in tvm::runtime::memory::StorageObj::AllocTensor(long, tvm::ffi::Shape)
  File "Objects/call.c", line 343, in _PyObject_Call
"""
    assert watch.place_of_death(output) == "tvm::runtime::memory::StorageObj::AllocTensor"


TICKING = "signal.signal(signal.SIGALRM, lambda *_: 0); signal.setitimer(0, 0.001, 0.001)"
BUSY_THREAD = "threading.Thread(target=hashlib.pbkdf2_hmac, args=('md5', b'', b'', 2**30)).start()"


@pytest.mark.parametrize(("beside", "stuck"), [(TICKING, True), (BUSY_THREAD, False)])
def test_a_blocked_process_is_asleep_unless_a_thread_of_it_works(beside, stuck):
    code = f"import hashlib, signal, threading; {beside}; print(flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        try:
            child.stdout.readline()
            process = psutil.Process(child.pid)
            # On a busy machine it takes a while to settle.
            wait_until(
                lambda: (
                    child.poll() is None
                    and (watch._is_asleep(process) if stuck else process.cpu_times().user > 0.3)
                )
            )
            assert stuck or not any(watch._is_asleep(process) for _ in range(100))
        finally:
            child.kill()


def test_a_message_names_nothing_that_moves_between_versions_of_python_or_numpy():
    message = [np.ones((2, 0), "int8"), np.float16(1.5), np.bool_(True), np.int64(-3), Path("/a")]
    data = wire.dumps(message)
    assert repr(pickle.loads(data)) == repr(message)
    words = [word for _, word, _ in pickletools.genops(data) if isinstance(word, str)]
    assert not [word for word in words if word.startswith(("numpy", "pathlib"))]


def test_a_channel_carries_long_messages_and_sockets_until_it_closes():
    sender, receiver = map(wire.Channel, socket.socketpair())
    near, far = socket.socketpair()

    def send():
        with closing(sender), far:
            sender.send(np.arange(1 << 20))
            sender.send_socket(far)
            sender.send("last")

    threading.Thread(target=send).start()
    with closing(receiver), near:
        np.testing.assert_array_equal(receiver.receive(), np.arange(1 << 20))
        with receiver.receive_socket() as passed:
            passed.send(b"x")
        assert (near.recv(1), receiver.receive()) == (b"x", "last")
        for read in (receiver.receive, receiver.receive_socket):
            with pytest.raises(EOFError):
                read()


@pytest.mark.parametrize("ours_is_other", [False, True])
def test_the_fuzzer_and_tvm_may_have_different_pythons(other_python, ours_is_other, tmp_path):
    ours, tvms = (other_python, sys.executable)[:: 1 if ours_is_other else -1]
    narrow = "--oracles passes --passes SwapSubtract --ops subtract --programs 4 --jobs 1 --seed 1"
    words = [ours, "-m", "fuzzer", "--tvm", tvms, "--plugin", SWAPS, "--json", *narrow.split()]
    done = subprocess.run(words, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, timeout=300)
    assert done.returncode == 1, done.stderr
    assert [found["blame"] for found in json.loads(done.stdout)["findings"]] == ["SwapSubtract"]


def test_output_goes_to_the_log_that_the_runner_has_now():
    lines = []
    with Runner(Installation()) as runner:
        runner.log = lines.append
        runner.service("os").write(2, b"a warning")
        # Output is collected before the next call.
        runner.service("os").getpid()
    assert "a warning" in "".join(lines)
