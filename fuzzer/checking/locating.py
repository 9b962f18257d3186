"""From a wrong model to its wrong nodes and their findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from fuzzer.checking.checker import Checker
from fuzzer.checking.narrowing import failing_part
from fuzzer.checking.pooling import Pools
from fuzzer.checking.progress import Answer, WrongNode
from fuzzer.checking.subject import (
    AGREES,
    DIFFERS,
    FAILS,
    REFUSED,
    Comparison,
    Dispute,
    Doubt,
    Subject,
)
from fuzzer.checking.workarounds import try_settings
from fuzzer.triage.finding import Finding
from fuzzer.triage.reducer import slips
from fuzzer.triage.symptom import Symptom
from fuzzer.triage.wording import listed
from generators.graph.program import IRS
from oracles import catalogue
from oracles.config import Config
from oracles.judging.bench import Trial
from oracles.languages.language import Failing
from oracles.languages.trials import judge, last_run
from oracles.model import Part
from oracles.outcome import IMPORT, RUNAWAY, WRONG_VALUES, Failure

ROUNDING, DISPUTED = "rounding", "disputed"
FAULTS = {
    "importer": "TVM's importer",
    "pass": "the pass {}",
    "lowering": "the lowering of {}",
    "target": "the target {}",
}
# The nodes of a model this small are also held to their worked-out bounds, which costs more.
_SMALL = 16
# One operator may have several bugs, but each of its forms may cost a reduction. The rest wait.
_FORMS_AN_OPERATOR = 3
_NO_BOUND = ", and no bound says whether that is rounding"
_NO_PROMISE = "; but TVM does not promise to keep that infinity or NaN"


def _fault(finding: Finding) -> str:
    subject = finding.trial.subject
    if finding.ir not in IRS:
        return "importer"
    if subject.target != "llvm":
        return "target"
    return "pass" if finding.culprit.name in catalogue.PASSES[finding.ir] else "lowering"


def _few(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 4 else f"{len(names)} nodes from {names[0]} on"


def _is_alike(first: Failure, second: Failure | None) -> bool:
    if second and first.kind in WRONG_VALUES:
        return second.kind in WRONG_VALUES
    return second is not None and (first.kind, first.place) == (second.kind, second.place)


def _opened(subject: Subject, config: Config, whole: Comparison) -> Subject:
    """Without its branching, unless that changes how it fails."""
    if not (flat := subject.unbranched()):
        return subject
    seen = flat.compare_part(config, tuple(range(flat.node_count)))
    ours, theirs = ((x.state, x.failure and Symptom.of(x.failure)) for x in (seen, whole))
    return flat if ours == theirs else subject


class Locator:
    """For one configuration, whose `answer` it completes."""

    def __init__(
        self, subject: Subject, checker: Checker, config: Config, whole: Comparison, answer: Answer
    ) -> None:
        self.checker, self.progress = checker, checker.progress
        self.config, self.whole, self.answer = config, whole, answer
        self.progress.begin("running the witness node by node")
        subject = _opened(subject, config, whole)
        self.subject, self.nodes = subject, subject.nodes()
        self._alone: dict[int, Comparison] = {}
        self._doubts: list[str] = []
        # The nodes that those are about. They may explain wrong values, but no error.
        self._excused: set[int] = set()
        # These have been within worked-out bounds, the importer's work included.
        self._cleared: set[Part | None] = set()
        # TVM computes what the importer made of these.
        self._built_rightly: set[Part | None] = set()
        # The first part that fails as the whole does.
        self._cause: Part | None = None
        self._explained = False
        # The wrong nodes that have a finding, each with the trial that led to it.
        self._named: list[tuple[Part, WrongNode, Trial, Finding]] = []

    def run(self) -> None:
        waiting = self._try_each_kind()
        failure = self.whole.failure
        if failure and failure.is_finding and not self._explained:
            self._try_together(failure)
        elif failure and self.whole.state == DIFFERS:
            self._try_the_others_together(failure)
        self.progress.unchecked += self._doubts
        if self.whole.state in (DIFFERS, FAILS):
            self._conclude()
        elif self.whole.state == AGREES and self.answer.wrong_nodes:
            self.answer.message += "; but that hides a wrong node, which other inputs may show"
        if failure and self.answer.state in (DIFFERS, FAILS, REFUSED):
            try_settings(self.subject, self.checker, self.config, failure, self.answer, self._cause)
        self._try_further_forms(waiting)
        self._try_for_second_bugs()

    def _probe(self, at: int) -> Comparison:
        if at not in self._alone:
            self._alone[at] = self.subject.compare_part(self.config, (at,))
        return self._alone[at]

    def _counts(self, seen: Comparison) -> bool:
        """A node that fails alone, in a model that runs, fails only for having been cut out."""
        ran = self.whole.state not in (FAILS, REFUSED)
        return seen.state == DIFFERS or (seen.state == FAILS and not ran)

    def _try_each_kind(self) -> list[int]:
        """Gives the nodes that were put off, since several of their operator are wrong."""
        nodes, wrong, refused, waiting = self.nodes, Counter[str](), set(), []
        firsts = sorted({node.kind: at for at, node in reversed(list(enumerate(nodes)))}.values())
        self.progress.begin("trying each kind of node alone", len(firsts))
        pooled = firsts if len(nodes) > _SMALL else ()
        pools = Pools(nodes, pooled, partial(self.subject.suspects, self.config))
        for at in firsts:
            self.progress.done += 1
            if wrong[op := nodes[at].op] >= _FORMS_AN_OPERATOR:
                waiting.append(at)
                continue
            if op in refused or pools.clears(at):
                continue
            if self._counts(seen := self._probe(at)):
                # Its values may have mattered, so earlier nodes of its operator are tried too.
                earlier = (x for x in range(at) if nodes[x].op == op and x not in self._alone)
                first = next(
                    (x for x in earlier if not wrong[op] and self._counts(self._probe(x))), at
                )
                wrong[op] += 1
                self._follow((first,), self._probe(first))
            elif seen.state == AGREES and self.subject.imported and len(nodes) <= _SMALL:
                self._follow((at,), seen)
            elif seen.state == REFUSED and self.whole.state == REFUSED:
                refused.add(op)
                self.progress.unchecked.append(f"{nodes[at].name} ({op}) {seen.text}")
        return waiting

    def _try_further_forms(self, waiting: Sequence[int]) -> None:
        """Such a node is named only if it has another bug."""
        self.progress.begin("trying further forms of the wrong operators", len(waiting))
        for at in waiting:
            if self._counts(seen := self._probe(at)):
                finding = self._store(self._reproducers((at,), seen))
                if finding and not self._is_named(finding):
                    self._follow((at,), seen)
            self.progress.done += 1

    def _is_named(self, finding: Finding) -> bool:
        return any(node.finding == finding.id for node in self.answer.wrong_nodes)

    def _try_for_second_bugs(self) -> None:
        """A node may be wrong even without the attribute that its finding needs."""
        self.progress.begin("trying the wrong nodes for a second bug", len(self._named))
        for part, wrong, trial, first in self._named:
            with self.subject.patient(30 + len(part)):
                like = self._wrong_likeness(part, trial)
                other = like and slips.beside(self.subject.runner, like, first.trial)
            if other and (finding := self._store([other])) and not self._is_named(finding):
                self.checker.tell(f"  {wrong.name} is wrong even without what {first.id} needs.")
                self.answer.wrong_nodes.append(again := replace(wrong))
                self._blame(again, finding)
            self.progress.done += 1

    def _together(self, failure: Failure, left_out: Collection[int]) -> Part | None:
        def fails(part: Part) -> bool:
            self.progress.done += 1
            if not (rest := tuple(at for at in part if at not in left_out)):
                return False
            return _is_alike(failure, self.subject.compare_part(self.config, rest).failure)

        self.progress.begin(
            "looking for nodes that fail together", 3 * len(self.nodes).bit_length()
        )
        return failing_part(self.nodes, fails)

    def _try_the_others_together(self, failure: Failure) -> None:
        """A node that is wrong alone need not be all that is wrong with the model."""
        ops = {node.op for node in self.answer.wrong_nodes}
        left_out = self._excused | {at for at, node in enumerate(self.nodes) if node.op in ops}
        if part := tuple(x for x in self._together(failure, left_out) or () if x not in left_out):
            self._follow(part, self.subject.compare_part(self.config, part))

    def _try_together(self, failure: Failure) -> None:
        part = self._together(failure, self._excused)
        # Dynamic parts come last: they export slowly, and may fail for having lost a tie.
        if not part and (dynamic := self.subject.with_dynamic_parts()):
            self.subject = dynamic
            part = self._together(failure, self._excused)
        if part:
            self._follow(part, self.subject.compare_part(self.config, part))
        if not (self._explained or self._excused) and (
            finding := self._store(self._reproducers(None, self.whole))
        ):
            self._explained = True
            self.checker.tell(f"  It fails only as a whole. Finding: {finding.id}")

    def _is_settled(self, trial: Trial) -> bool:
        """Where a graph may give any of several results, the one that it gave blames nobody."""
        outputs = last_run(self.subject.runner, trial).evaluation.outputs
        return not any(x.unknown.any() for x in outputs)

    def _reproducers(self, part: Part | None, seen: Comparison) -> Iterator[Failing]:
        """Those that fail within their worked-out bounds. Raises `Doubt`."""
        for trial in self.subject.trials(self.config, part):
            with self.subject.patient(30 + len(trial.program.operators)):
                verdict = judge(self.subject.runner, trial)
                failure, is_graph = verdict.failure, trial.subject.ir in IRS
                if not failure and verdict.executed and is_graph and self._is_settled(trial):
                    self._built_rightly.add(part)
            # Only the default build answers for the importer.
            skips_importer = self.subject.imported and is_graph
            if verdict.is_right and not (skips_importer and self.config == Config(self.config.ir)):
                self._cleared.add(part)
            if failure and failure.is_finding:
                is_alike = (failure.kind in WRONG_VALUES) == (seen.state != FAILS)
                if is_alike and self._stands_for(part, seen, trial, failure):
                    yield trial, failure
                elif is_alike and seen.state == AGREES:
                    return
            elif seen.state == AGREES and not failure:
                # What the importer made of it is for the oracles that come later.
                return

    def _wrong_likeness(self, part: Part | None, trial: Trial) -> Trial | None:
        """A stand-in for the nodes that has wrong values: the trial itself, if it is no crop."""
        if (others := self.subject.likenesses(trial, part)) is None:
            return trial
        for other in others:
            failure = judge(self.subject.runner, other).failure
            if failure and failure.kind in WRONG_VALUES:
                return other
        return None

    def _stands_for(
        self, part: Part | None, seen: Comparison, trial: Trial, failure: Failure
    ) -> bool:
        """A corner of a layer may meet a bug that the layer, at its own sizes, does not."""
        if seen.state == FAILS:
            return True
        with self.subject.patient(30 + len(trial.program.operators)):
            if not (like := self._wrong_likeness(part, trial)):
                return seen.state != AGREES
            runner = self.subject.runner
            return like is trial or not slips.lost_settings(runner, like, trial, failure, False)

    def _store(self, reproducers: Iterable[Failing]) -> Finding | None:
        task, self.progress.task = self.progress.task, "reducing"
        finding = None
        with suppress(Doubt):
            finding = next((x for each in reproducers for x in self.checker.triage(*each)), None)
        self.progress.task = task
        if finding and self.config.level is None:
            self.progress.of_default.add(finding.id)
        return finding

    def _doubt(self, part: Part, why: str) -> None:
        node = self.nodes[part[-1]]
        self._doubts.append(f"{node.name} ({node.op}) has no verdict: {why}.")
        self._excused.update(part if self.whole.state == DIFFERS else ())

    def _follow(self, part: Part, seen: Comparison) -> None:
        node, reproducers = self.nodes[part[-1]], self._reproducers(part, seen)
        try:
            first = next(reproducers, None)
        except Doubt as doubt:
            # Whichever values are right, an error in TVM is not.
            if seen.state != FAILS:
                if seen.state != AGREES or isinstance(doubt, Dispute):
                    seen_too = f"it {seen.text}; but " * seen.misses_a_non_number
                    self._doubt(part, f"{seen_too}{doubt}")
                return
            first = None
        if not first and (seen.state == AGREES or not seen.gross):
            if seen.state != AGREES and (seen.misses_a_non_number or part not in self._cleared):
                why = _NO_PROMISE if seen.misses_a_non_number else _NO_BOUND
                self._doubt(part, f"it {seen.text}{why}")
            return
        text = f"is out of bounds: {first[1].message}" if first and not seen.failure else seen.text
        needs, known = [self.nodes[at].name for at in part[:-1]], self.answer.wrong_nodes
        wrong = WrongNode(node.name, node.op, node.attributes, node.operands, text, needs)
        self.checker.tell(
            f"  {'Also wrong' if known else f'First wrong {self.subject.noun}'}: {node.name}",
            f"    {node.op}({node.operands}) {node.attributes}".rstrip(),
            f"    On the witness's operands, {f'after {_few(needs)}, ' * bool(needs)}it {text}",
        )
        known.append(wrong)
        if self.whole.failure and _is_alike(self.whole.failure, seen.failure):
            self._cause, self._explained = self._cause or part, True
        if not (finding := self._store(chain([first] if first else [], reproducers))):
            self.progress.unstored = True
            in_import = seen.failure and seen.failure.stage == IMPORT
            misread = (
                self.subject.imported and seen.state == DIFFERS and part in self._built_rightly
            )
            blame = ""
            if (in_import or misread) and self.subject.own_options:
                blame = f"Look first at your own {listed([*self.subject.own_options])}. "
            elif in_import or misread:
                wrong.fault, blame = "importer", f"At fault: {FAULTS['importer']}. "
            self.checker.tell(
                f"    {blame}No program that a finding can hold fails so; none is stored."
            )
            return
        if first and finding.kind in WRONG_VALUES and finding.ir == first[0].subject.ir:
            self._named.append((part, wrong, first[0], finding))
        self._blame(wrong, finding)

    def _blame(self, wrong: WrongNode, finding: Finding) -> None:
        wrong.fault, wrong.finding = _fault(finding), finding.id
        name = finding.trial.subject.target if wrong.fault == "target" else finding.blame
        self.checker.tell(
            f"    At fault: {FAULTS[wrong.fault].format(name)}. Finding: {finding.id}"
        )

    def _conclude(self) -> None:
        answer, failure = self.answer, self.whole.failure
        if self._explained:
            return
        too_large = failure and (failure.kind == "hang" or failure.message.startswith(RUNAWAY))
        if self._excused or too_large:
            answer.state = DISPUTED
            why = self._doubts[0] if self._excused else "It may only be large."
            self.checker.tell(f"  TVM is not blamed. {why}")
        elif self.whole.misses_a_non_number and not answer.wrong_nodes:
            answer.state = DISPUTED
            self.checker.tell("  No small case shows whether TVM must keep that infinity or NaN.")
        elif failure and not self.whole.gross and self.nodes and not answer.wrong_nodes:
            answer.state = ROUNDING
            answer.message += "; that is rounding, which grows with depth"
            noun = self.subject.noun
            self.checker.tell(f"  That is rounding: no {noun} is wrong on the witness's operands.")
        elif not answer.wrong_nodes:
            self.progress.unstored = True
            self.checker.tell("  No part of it fails so, and no finding is stored." * bool(failure))
