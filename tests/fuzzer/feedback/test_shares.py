from collections import Counter

import pytest

from fuzzer.feedback.payoff import PROBED_SHARE, Payoff
from fuzzer.feedback.shares import ASKED_SHARE, FLOOR, Shares

A, B, C = ("relax", "passes"), ("relax", "targets"), ("onnx", "reference")
USUAL = {A: 1, B: 1, C: 2}


def spent(shares, yields, batches=400):
    seconds = Counter()
    for _ in range(batches):
        arm = shares.take(list(USUAL))
        # One arm's batches are slow, which must not give it more time.
        seconds[arm] += (took := 3 if arm == B else 1)
        shares.finish(arm, took, took * yields.get(arm, 0))
    return {arm: seconds[arm] / seconds.total() for arm in USUAL}


def test_without_feedback_each_has_its_usual_share():
    got = spent(Shares(USUAL, [], False), {B: 100})
    assert got == pytest.approx({A: 0.25, B: 0.25, C: 0.5}, abs=0.02)


def test_time_follows_the_yield_above_a_floor():
    shares = Shares(USUAL, [], True)
    expected = {A: FLOOR / 4, B: 1 - FLOOR * 3 / 4, C: FLOOR / 2}
    assert spent(shares, {B: 100}) == pytest.approx(expected, abs=0.03)
    assert spent(shares, {A: 100})[A] > 0.35


def test_the_users_passes_have_their_share_from_the_start_though_they_yield_nothing():
    for batches in (6, 400):
        got = spent(Shares(USUAL, [A], True), {B: 100}, batches)
        assert ASKED_SHARE - 0.1 < got[A] < ASKED_SHARE + 0.1 and all(got.values())


@pytest.mark.parametrize(("near", "least", "most"), [(1, 0.01, 2 * PROBED_SHARE), (20, 0.9, 1)])
def test_the_corpus_is_only_probed_unless_it_yields_more_than_fresh_programs(near, least, most):
    payoff, mutated = Payoff(), 0
    for _ in range(1000):
        mutated += (favoured := payoff.favours_corpus(A))
        payoff.add(A, favoured, 1, near if favoured else 10)
    assert least < mutated / 1000 < most
