from dataclasses import replace
from itertools import islice

import numpy as np

from fuzzer.triage.triage import Triage
from generators.core.dtypes import STANDARD
from generators.core.profile import Profile
from generators.kernel import ir
from generators.kernel.ir import Buffer, Kernel, const, var
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.languages import LANGUAGES
from oracles.languages.trials import judge
from tests.support import PLUGINS, examples

TIR = LANGUAGES["tir"]
PLAIN = Config("tir", level=0, guarded=True)
FAULTS = PLUGINS / "kernel_faults.py"
AT = var("i")


def table(x, count=8):
    store = ir.Store("Y", (AT,), x)
    kernel = Kernel(
        (Buffer("Y", (const(count),), x.dtype),), (ir.For("i", const(0), const(count), (store,)),)
    )
    return Trial("reference", kernel, ({"Y": np.zeros(count, x.dtype)},), WITNESS, PLAIN)


def through(trial, name):
    return replace(trial, baseline=PLAIN, subject=replace(PLAIN, passes=(Step(name),)))


def found(runner, trial):
    return Triage(runner).finding(trial, judge(runner, trial).failure)


def drawn(count, *features):
    operators = tuple(TIR.grammar.operators)
    profile = Profile("tir", operators, STANDARD, frozenset(operators), frozenset(features))
    return list(islice(examples(TIR.grammar.programs(profile, None), 1), count))
