"""Candidates with plainer configurations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from oracles.bench import Trial
from oracles.config import NUMPY, Config, Step


def size_of_config(config: Config) -> int:
    """Levels 0 and None cost the same: see `at_default_level`."""
    return sum(
        sum(2 + len(step.args) for step in value) if isinstance(value, tuple) else bool(value)
        for value in config.departures().values()
    )


def _changed(trial: Trial, name: str, value: Any) -> Trial:
    """Change a field of the subject, and of the baseline as far as it shares it."""
    baseline, subject = trial.baseline, replace(trial.subject, **{name: value})
    old = getattr(baseline, name)
    if baseline != NUMPY and old == getattr(trial.subject, name):
        baseline = replace(baseline, **{name: value})
    elif baseline != NUMPY and isinstance(old, tuple):
        baseline = replace(baseline, **{name: tuple(step for step in old if step in value)})
    if baseline == subject:
        baseline = NUMPY
    return replace(trial, baseline=baseline, subject=subject)


def plainer_configs(trial: Trial) -> Iterator[Trial]:
    for name, value in trial.subject.departures().items():
        yield _changed(trial, name, 0 if name == "level" else getattr(Config(), name))
        for at, step in reversed(list(enumerate(value if isinstance(value, tuple) else ()))):
            yield _changed(trial, name, value[:at])
            yield _changed(trial, name, value[:at] + value[at + 1 :])
            if name == "passes":
                yield _changed(trial, name, (*value[:at], Step(step.name), *value[at + 1 :]))


def at_default_level(trial: Trial) -> Trial | None:
    """Level 0 builds fastest, so it serves to the end. A report reads better without any level."""
    return _changed(trial, "level", None) if trial.subject.level == 0 else None
