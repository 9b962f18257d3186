from benchmarks.locating import mends
from fuzzer.store.finding import read_finding
from fuzzer.triage.replay import PASSES, replay
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import shipped


def test_each_mend_makes_its_finding_pass_and_its_place_is_a_suspect():
    with Runner(Installation(plugin=mends.__file__)) as runner:
        for id_, mend in mends.MENDS.items():
            finding = read_finding(shipped(id_))
            assert replay(runner, finding).state == PASSES, id_
            assert f"python/tvm/{mend.file}" in [x.file for x in finding.diagnosis.suspects], id_
