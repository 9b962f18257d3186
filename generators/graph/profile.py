"""The features of graphs, and how a batch narrows them."""

from __future__ import annotations

from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.dtypes import NARROW
from generators.core.profile import Profile
from generators.graph.any_dims import TAKE_ANY
from generators.graph.operator import OPERATORS

FEATURES = (
    "constants",
    "weights",
    "empty",
    "long",
    "symbolic",
    "regions",
    "functions",
    "dead-code",
    "motifs",
    "seeds",
)
# How often a batch has each. The rare ones meet many shallow bugs, which would hide the deep ones.
_FEATURE_RATES = {"empty": 0.12, "symbolic": 0.2, "functions": 0.25, "regions": 0.3, "seeds": 0.1}
_USUAL_RATE = 0.6
# The narrow floats do so too, and only llvm runs them.
_NARROW_RATE = 0.08


def usable(name: str, ir: str, allowed_dtypes: tuple[str, ...]) -> bool:
    operator = OPERATORS[name]
    spelled = not operator.only_in_relay if ir == "relax" else operator.relay is not None
    first = operator.first
    return spelled and (first is None or not set(first.dtypes).isdisjoint(allowed_dtypes))


def _narrow_or_standard(profile: Profile, choose: Chooser) -> Profile:
    standard = tuple(dtype for dtype in profile.dtypes if dtype not in NARROW)
    if standard in ((), profile.dtypes):
        return profile
    narrow = tuple(dtype for dtype in profile.dtypes if dtype in (*NARROW, "float32"))
    dtypes = narrow if choose.chance(_NARROW_RATE) else standard
    operators = tuple(name for name in profile.operators if usable(name, profile.ir, dtypes))
    return replace(profile, dtypes=dtypes, operators=operators) if operators else profile


def vary(profile: Profile, choose: Chooser) -> Profile:
    """A random narrowing. With few operators on, rare combinations of them become common."""
    profile = _narrow_or_standard(profile, choose)
    chosen_dtypes = profile.dtypes
    if choose.chance(0.6):
        few = choose.sample(profile.dtypes, min(len(profile.dtypes), choose.integer(1, 3)))
        if "float32" in profile.dtypes and choose.chance(0.6):
            few.append("float32")
        chosen_dtypes = tuple(dtype for dtype in profile.dtypes if dtype in few)
    names = [name for name in profile.operators if usable(name, profile.ir, chosen_dtypes)]
    if not names:
        chosen_dtypes, names = profile.dtypes, list(profile.operators)
    if choose.chance(0.8):
        count = choose.choice((3, 6, 12, 24))
        weights = [OPERATORS[name].weight for name in names]
        names = sorted({choose.weighted(names, weights) for _ in range(count)})
    features = [
        feature
        for feature in FEATURES
        if feature in profile.features and choose.chance(_FEATURE_RATES.get(feature, _USUAL_RATE))
    ]
    if profile.ir == "relay" and "symbolic" in features:
        names = [name for name in names if name in TAKE_ANY] or names
    longest = choose.weighted((3, 6, 12, 30), (3, 4, 3, 1))
    return replace(
        profile,
        operators=tuple(names),
        dtypes=chosen_dtypes,
        features=frozenset(features),
        max_calls=max(profile.min_calls, min(profile.max_calls, longest)),
    )
