import math
import shutil
import subprocess
from itertools import pairwise

import capstone
import numpy as np
import pytest

from fuzzer.feedback.coverage import NATIVE, PYTHON, Coverage, totals
from oracles.outcome import Failed
from oracles.sandbox.coverage import blocks, probes, traps
from oracles.sandbox.coverage.elf import Library, Unmeasurable
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS

SOURCES = {
    "src/one/first.cc": """
        #include <cstdio>
        static int quiet(int x) { return x > 3 ? x * 7 : x - 1; }
        int first(int x) { if (x < 0) puts(__FILE__); return quiet(x); }""",
    # It never cites its own name.
    "src/one/silent.cc": """
        static int hidden(int x) { while (x > 9) x /= 3; return x; }
        int silent(int x) { return hidden(x); }""",
    "src/one/last.cc": """
        #include <cstdio>
        int last(int x) { if (x) puts(__FILE__); return x; }""",
}


def started(*installation, **named):
    runner = Runner(Installation(*installation, **named))
    runner.measure(math.inf, lambda share: None)
    return runner


@pytest.fixture
def measured():
    with started(plugin=str(PLUGINS / "half_tested.py")) as runner:
        yield runner


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A user's own build in small: unoptimised, with symbols."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    folder = tmp_path_factory.mktemp("build")
    (folder / "src/one").mkdir(parents=True)
    for name, text in SOURCES.items():
        (folder / name).write_text(text)
    subprocess.run(["g++", "-shared", "-fPIC", "-o", "lib.so", *SOURCES], cwd=folder, check=True)
    return Library(str(folder / "lib.so"))


def test_a_build_reaches_its_own_files_once_and_confirmation_is_not_measured(measured):
    plugin, coverage = measured.service("fuzzer_plugin"), Coverage()
    coverage.add(measured.meter.take(), 0)
    with measured.fresh():
        measured.tvm.self_test()
        assert (plugin.written_bytes(), plugin.is_probed()) == (0, False)
    assert not measured.meter.take()
    assert plugin.written_bytes() and plugin.is_probed()
    measured.tvm.self_test()
    first, files = coverage.add(measured.meter.take(), 1), coverage.files
    assert totals(files, NATIVE)[1] > 1_000_000 and totals(files, PYTHON)[0] > 100
    assert files["src/relax/transform/legalize_ops.cc"][0] > 100
    assert files["python/tvm/relax/vm_build.py"][0] and files["src/runtime/vm/vm.cc"][0]
    assert totals(files, "src/runtime/rpc")[0] == 0
    measured.recycle()
    measured.tvm.self_test()
    assert sum(bits.bit_count() for bits in measured.meter.take().hits.values()) < first / 20


def test_no_use_of_the_signal_changes_a_result(measured):
    plugin = measured.service("fuzzer_plugin")
    with measured.fresh():
        expected = plugin.take_the_signal(), plugin.block_the_signal()
    assert plugin.take_the_signal() == expected[0]
    assert (news := measured.meter.take()).hits and not news.obstacle
    assert plugin.block_the_signal() == expected[1]
    assert "SIGTRAP" in measured.meter.take().obstacle


def test_a_trap_that_is_not_ours_is_a_crash(measured):
    with pytest.raises(Failed, match="died of SIGTRAP"):
        measured.service("fuzzer_plugin").trap()


def test_an_old_release_is_measured(python_019):
    with started(python_019, isolated=True) as runner:
        runner.tvm.self_test()
        hits = runner.meter.take().hits
    assert {"src/relax/transform/legalize_ops.cc", "python/tvm/relax/vm_build.py"} <= hits.keys()


def test_a_run_with_no_time_to_prepare_says_so_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Runner(Installation()) as runner:
        runner.measure(0, lambda share: None)
        runner.tvm.self_test()
        assert "too short to prepare" in runner.meter.take().obstacle


def test_the_handler_is_whole_and_its_ring_is_the_logs():
    engine = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    code = list(engine.disasm_lite(traps.HANDLER, 0))
    assert sum(size for _, size, _, _ in code) == len(traps.HANDLER)
    assert ("and", f"ecx, {traps.LOG_BYTES // 8 - 2:#x}") in [line[2:] for line in code]


def test_blocks_are_those_of_objdump_and_symbols_name_their_files(library, tmp_path):
    found = blocks.blocks_of(library, tmp_path, lambda share: None)
    functions = library.functions()
    text = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", library.path], text=True)
    rows = [line.replace(":", " ").split() for line in text.splitlines() if ":\t" in line]
    expected = set(functions.starts.tolist())
    for row, after in pairwise(rows):
        at = int(row[0], 16)
        if (
            row[1][0] == "j"
            and functions.starts[0] <= at < functions.starts[-1] + functions.sizes[-1]
        ):
            expected |= {int(row[2], 16), int(after[0], 16)}
    assert set(found.addresses.tolist()) == expected
    assert {found.names[file] for file in found.files} == set(SOURCES)


def test_preparation_is_done_once_and_again_if_its_file_is_damaged(library, tmp_path):
    def prepare():
        shares = []
        return blocks.blocks_of(library, tmp_path, shares.append).addresses, shares

    first, shares = prepare()
    assert shares[-1] == 1 and prepare()[1] == []
    (stored,) = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes().replace(first.tobytes(), (first + 1).tobytes()))
    again, shares = prepare()
    assert shares and np.array_equal(again, first)


def test_a_file_that_is_no_library_is_refused():
    with pytest.raises(Unmeasurable, match="cannot be read"):
        Library(__file__)


BRANCHES = b'''
def f(x):
    """Kept."""
    try:
        match x:
            case 0:
                return 1 // x
            case 1:
                x += 1
    except ZeroDivisionError:
        return "zero"
    if x > 5:
        return "large"
    return x
'''


@pytest.mark.parametrize(
    ("x", "result", "ran"),
    [(0, "zero", {4, 5, 7, 11}), (1, 2, {4, 5, 9, 12, 14}), (9, "large", {4, 5, 12, 13})],
)
def test_probes_note_the_lines_that_ran_and_change_nothing(x, result, ran):
    code, lines = probes.probed(BRANCHES, "f.py")
    exec(code, names := {"__reached__": (flags := bytearray(len(lines)))})
    assert (names["f"](x), names["f"].__doc__) == (result, "Kept.")
    assert {line for flag, own in zip(flags, lines, strict=True) if flag for line in own} == ran
