import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.tvm_tests import file_for_test
from tests.support import ROOT


@pytest.mark.parametrize(
    ("step", "tests"),
    [("merge", "merge"), ("loop_partition", "partition"), ("cache_index", "cache_index")],
)
def test_a_schedules_step_goes_with_its_own_tests(step, tests):
    findings = map(read_finding, sorted(ROOT.glob(f"crashes/*-{step}-*/finding.json")))
    finding = next(one for one in findings if one.culprit.name == step)
    assert file_for_test(finding) == f"tests/python/s_tir/schedule/test_tir_schedule_{tests}.py"
