"""Settings with which a wrong model is right."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fuzzer.checking.checker import Checker
from fuzzer.checking.progress import Answer, CheckProgress
from fuzzer.checking.subject import AGREES, Subject
from oracles import catalogue
from oracles.config import Config, Step
from oracles.model import Part
from oracles.outcome import IMPORT, Failure


def _settings(progress: CheckProgress, config: Config) -> Iterator[tuple[str, Config]]:
    for name in {progress.store.findings[id_].culprit.name for id_ in progress.sightings}:
        if catalogue.entry_for(config.ir, name).optional:
            words = f'PassContext(disabled_pass=["{name}"])'
            yield words, replace(config, disabled=(Step(name),))
    if config.level is None:
        yield "level 4 (opt_level=4 and the target's own pipeline)", replace(config, level=4)
        yield "level 0 (opt_level=0, for LLVM too)", replace(config, level=0)
    if config.target != "llvm":
        yield "the target llvm", replace(config, target="llvm")


def try_settings(
    subject: Subject,
    checker: Checker,
    config: Config,
    failure: Failure,
    answer: Answer,
    cause: Part | None,
) -> None:
    """On the whole model, once they have helped the part that is the `cause`."""
    checker.progress.begin("trying settings that may avoid it")
    good = answer.avoided_by
    if subject.dynamic and subject.compare(config, fixed=True).state == AGREES:
        good.append("telling the importer every size (--dims here, shape_dict there)")
    is_importers = failure.stage == IMPORT or any(x.fault == "importer" for x in answer.wrong_nodes)
    for words, other in () if is_importers else _settings(checker.progress, config):
        helps = not good and (not cause or subject.compare_part(other, cause).state == AGREES)
        if helps and subject.compare(other).state == AGREES:
            good.append(words)
    checker.tell(*(f"  Tried: the whole model is right with {words}." for words in good))
