"""Identity, on recorded failures. No TVM is started."""

import random
from dataclasses import replace

import pytest

from fuzzer.store.store import Store
from fuzzer.triage.identity import groups, identify
from fuzzer.triage.symptom import Symptom
from generators.core.triggers import Site
from oracles.config import Config
from oracles.outcome import IMPORT, STATEMENT, Culprit, Failure
from tests.support import ROOT

RECORDED = list(Store(ROOT).findings.values())


def partition(findings):
    """The groups, each as the first keys of its findings."""
    identities = {finding.id: finding.identity for finding in findings}
    linked = groups({id_: one.keys for id_, one in identities.items()}).values()
    return {frozenset(identities[id_].keys[0] for id_ in ids) for ids in linked}


@pytest.mark.parametrize("seed", range(5))
def test_any_order_gives_the_same_groups(seed):
    shuffled = random.Random(seed).sample(RECORDED, len(RECORDED))
    assert partition(shuffled) == partition(RECORDED)
    assert any(len(group) > 1 for group in partition(shuffled))


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_arrival_stores_the_same_findings(seed, tmp_path):
    first = [finding for finding in RECORDED if "matmul" in finding.id]
    arrivals = first + [replace(finding, id=f"again-{finding.id}") for finding in first]
    store = Store(tmp_path)
    for finding in random.Random(seed).sample(arrivals, len(arrivals)):
        store.add(finding)
    assert len(store.findings) == len({finding.identity.keys[0] for finding in first}) > 3
    assert partition(store.findings.values()) == partition(first)


def symptom(message, place="relax/transform/pass.cc"):
    return Symptom.of(Failure("internal-error", message, "pass", place=place))


def test_numbers_and_names_are_no_part_of_a_symptom_and_the_check_and_place_are():
    check = "InternalError: Check failed: {} ({} vs. 1) : Cannot bind lv{} of shape [{}]"
    first = symptom(check.format("a == b", 2, 3, "2, 3"))
    assert first == symptom(check.format("a == b", 7, 11, "5"))
    assert first != symptom(check.format("a < b", 2, 3, "2, 3"))
    assert first != symptom(check.format("a == b", 2, 3, "2, 3"), "relax/transform/other.cc")


def test_a_shared_name_is_no_shared_cause():
    (overflow,) = (f for f in RECORDED if f.id.startswith("wrong-result-log_add_exp"))
    ordinary = ({name: x * 0 + 1 for name, x in overflow.trial.inputs[-1].items()},)
    always = replace(overflow, trial=replace(overflow.trial, inputs=ordinary))
    assert always.identity.keys[0] != overflow.identity.keys[0]
    assert always.identity.trigger == "log_add_exp" != overflow.identity.trigger


def test_the_instruction_that_llvms_verifier_quotes_is_no_part_of_a_symptom():
    text = "verification failed with the following errors: Invalid operand types %4 = fcmp {} i1"
    assert symptom(text.format("one")) == symptom(text.format("oeq"))
    assert symptom(text.format("one")) != symptom(text.replace("operand", "result").format("one"))


def test_kernels_that_reject_strides_are_related_and_those_that_reject_shapes_are_not():
    def shared(field):
        failure = Failure("internal-error", f"ValueError: Mismatched A.{field} on argument", "run")
        sites = (Site(op, op, frozenset(), frozenset()) for op in ("abs", "take"))
        first, second = (identify(failure, Config(), [x], Culprit()).keys for x in sites)
        return set(first) & set(second)

    assert shared("strides") and not shared("shape[0]")


def test_two_faults_of_one_pytorch_operator_are_not_related():
    """One gives a wrong default bound to integers, and the other takes its bounds in turn."""
    by_id = {finding.id[-8:]: finding for finding in RECORDED}
    assert not set(by_id["046e901c"].keys) & set(by_id["ad5a82f1"].keys)


@pytest.mark.parametrize(("ir", "is_one"), [("torch", False), ("onnx", False), ("relax", True)])
def test_wrong_values_of_two_converters_are_related_findings_and_of_one_lowering_one(ir, is_one):
    sites = [Site(name, "matrix product", frozenset({"int"})) for name in ("mm", "bmm")]
    failure = Failure("wrong-result", "the output has another dtype", "run")
    mm, bmm = (identify(failure, Config(ir), [site], Culprit("")) for site in sites)
    assert (mm.keys[0] == bmm.keys[0]) == is_one
    assert mm.patterns[0].covers(sites[1]) == is_one
    assert set(mm.keys) & set(bmm.keys)


def test_an_importers_error_after_another_producer_is_a_related_finding():
    detail = f"{STATEMENT}ArgMin._check_attrs: len(shape)"
    failure = Failure(
        "internal-error", "TypeError: no len", IMPORT, place="frontend/x.py:f", detail=detail
    )

    def keys(*operators):
        sites = [Site(name, name) for name in (*operators, "ArgMin")]
        return identify(failure, Config("onnx"), sites, Culprit("")).keys

    assert keys("Slice")[0] != keys("Where")[0] and keys("Slice")[1] == keys("Where")[1]
    assert keys("Shape", "Add")[0] == keys("Shape", "Mul")[0] == keys()[0]
