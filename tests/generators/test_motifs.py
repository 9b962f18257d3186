import json
import random
import re
from dataclasses import replace

import pytest

from fuzzer.feedback.seeds import read_seeds
from generators.core import dtypes
from generators.core.choices import Chooser
from generators.core.tensors import IllTyped
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.graph.grammar import GraphGrammar
from generators.graph.inference import infer
from generators.graph.inputs import input_sets
from generators.graph.motifs import MOTIFS
from generators.graph.operator import OPERATORS
from generators.graph.profile import usable, vary
from generators.graph.serial import program_to_json
from oracles import catalogue
from oracles.sandbox.installation import SetupError
from tests.support import ROOT, profile_of

SEEDS = read_seeds(GraphGrammar("relax"), ROOT)


def narrowed(ir="relax", names=OPERATORS, allowed=dtypes.STANDARD, **more):
    present = [name for name in names if usable(name, ir, dtypes.STANDARD)]
    operators = tuple(name for name in present if usable(name, ir, allowed))
    return profile_of(ir, operators, allowed, permitted=frozenset(present), **more)


def drawn(profile, count):
    return [draw_program(Builder(random.Random(seed).randint, profile)) for seed in range(count)]


@pytest.mark.parametrize(
    ("name", "ir"),
    [
        (name, ir)
        for name, motif in MOTIFS.items()
        for ir in ("relax", "relay")
        if all(usable(operator, ir, dtypes.STANDARD) for operator in motif.operators)
    ],
)
def test_a_motif_is_nearly_always_whole_and_takes_many_forms(name, ir):
    # The grammar drops a motif that goes wrong, so only this test would notice.
    motif, forms = MOTIFS[name], []
    for seed in range(20):
        rng = random.Random(seed)
        profile = replace(vary(narrowed(ir), Chooser(rng.randint)), dtypes=dtypes.STANDARD)
        g = Builder(rng.randint, profile)
        try:
            motif.draw(g)
        except IllTyped:
            continue
        if g.calls and all(map(g.is_spelled, g.calls)):
            forms.append(str(program_to_json(g.finish(()))))
    assert len(set(forms)) >= 17


def test_motifs_feed_passes_that_exist():
    fed = {name for motif in MOTIFS.values() for name in motif.feeds}
    assert fed <= {*catalogue.PASSES["relax"], *catalogue.PASSES["relay"]}


@pytest.mark.parametrize("feature", ["motifs", "seeds"])
@pytest.mark.parametrize("dtype", ["float16", "int16"])
def test_templates_keep_to_the_operators_and_dtypes_asked_for(feature, dtype):
    names = ("add", "multiply", "matmul", "permute_dims", "reshape", "nn.conv2d", "concat")
    profile = narrowed(names=names, allowed=(dtype,), features=frozenset([feature]), seeds=SEEDS)
    for program in drawn(replace(profile, max_calls=12), 60):
        types = infer(program)
        assert set(program.operators) <= set(names) and len(program.calls) <= 12
        made = {types[name].dtype for call in program.calls for name in call.results}
        # A seed's indices keep their dtype.
        assert made <= {dtype, *(dtypes.INDICES if feature == "seeds" else ())}


def test_seeds_are_replayed_and_mutated():
    programs = drawn(narrowed(features=frozenset(["seeds"]), seeds=SEEDS[:1], max_calls=12), 80)
    replayed = [program for program in programs if program is SEEDS[0]]
    pairs = set(zip(SEEDS[0].operators, SEEDS[0].operators[1:], strict=False))
    related = {
        tuple(program.operators)
        for program in programs
        if len(pairs & set(zip(program.operators, program.operators[1:], strict=False))) > 1
    }
    assert replayed and len(related) >= 15


def test_every_seed_has_a_known_result():
    assert len(SEEDS) >= 12
    for seed in SEEDS:
        ((_, evaluation),) = input_sets(seed, 1, ("ordinary",))
        assert not any(output.unknown.all() for output in evaluation.outputs)


def test_the_manuals_seed_is_read_from_the_users_folder(tmp_path):
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/motifs.md").read_text(), re.S)[1]
    (path := tmp_path / "corpus/seeds/own.json").parent.mkdir(parents=True)
    path.write_text(example)
    seeds = read_seeds(GraphGrammar("relax"), tmp_path)
    assert len(seeds) == len(SEEDS) + 1 and seeds[-1].operators == ["nn.softmax"]
    for damaged, complaint in (
        (example.replace("nn.softmax", "exec"), "not a seed: unknown operator"),
        (json.dumps({**json.loads(example), "format": 99}), "format 99 is newer"),
        (example[:40], "not JSON"),
    ):
        path.write_text(damaged)
        with pytest.raises(SetupError, match=f"own.json: .*{complaint}"):
            read_seeds(GraphGrammar("relax"), tmp_path)
