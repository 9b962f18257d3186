import random
from itertools import cycle

from fuzzer.feedback.rarity import Rarity
from generators.core.strategies import drawer
from generators.core.triggers import Site
from oracles.languages import LANGUAGES
from tests.support import profile_of

SUM = Site("sum", "sum")
NARROW_SUM = Site("sum", "sum", frozenset({"int8"}))


def picked(draw, count, sites=list):
    rarity = Rarity(sites)
    return [rarity.pick(draw) for _ in range(count)]


def test_a_rare_call_is_tested_several_times_as_often_as_it_is_drawn():
    rng = random.Random(1)
    programs = picked(lambda: [NARROW_SUM if rng.random() < 0.02 else SUM], 1000)
    assert programs.count([NARROW_SUM]) > 80


def test_a_program_with_nothing_of_note_still_has_its_turns():
    rng = random.Random(1)
    programs = picked(lambda: rng.choice([[SUM], [NARROW_SUM]]), 600)
    assert programs.count([SUM]) > 80


def test_length_alone_is_no_merit():
    assert picked(cycle([[SUM] * 5, [SUM]]).__next__, 1) == [[SUM]]


def test_graphs_that_are_picked_hold_more_kinds_of_call_than_as_many_that_are_drawn():
    grammar = LANGUAGES["relax"].grammar
    draw = drawer(grammar.programs(profile_of(), None), 1)

    def kinds(programs):
        sites = [site for program in programs for site in grammar.sites(program)]
        return len({(site.operator, trait) for site in sites for trait in site.traits})

    assert kinds(picked(draw, 40, grammar.sites)) > 1.15 * kinds([draw() for _ in range(40)])
