from benchmarks.causes.counting import Label, figures, read_labels
from fuzzer.store.store import Store
from fuzzer.triage.diagnosis import Suspect
from tests.support import ROOT, with_shipped

NORMS = "wrong-result-nn-layer_norm", "wrong-result-nn-group_norm"


def test_every_label_is_of_a_shipped_finding_that_is_not_ignored():
    findings = Store(ROOT).findings
    assert {findings[id_].status for id_ in read_labels()} <= {"open", "reported"}


def test_related_findings_count_once_and_so_do_those_of_one_cause(tmp_path):
    prefixes = *NORMS, "internal-error-sign", "crash-staticplanblockmemory"
    ids = [with_shipped(tmp_path, prefix).name for prefix in prefixes]
    labels = {id_: Label(x, "nn.py", "_nn_layer_norm") for id_, x in zip(ids, "abcc", strict=True)}
    assert list(figures(Store(tmp_path), labels).values()) == [4, 3, 3, 2, 1, 2, 1, 1, 1]


def test_a_python_suspect_must_name_the_function():
    label = Label("", "frontend.py", "Pad._impl")
    assert label.is_at(Suspect("a/frontend.py", "Pad._impl.inner", ""))
    assert not any(label.is_at(Suspect("a/frontend.py", name, "")) for name in ("", "Pool._impl"))
    assert Label("", "fuse.cc", "Visit").is_at(Suspect("src/fuse.cc", "", ""))
