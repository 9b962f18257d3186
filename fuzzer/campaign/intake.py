"""Takes what workers report into the store and the progress, for a campaign or a check."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from fuzzer.campaign.messages import Event, Found, Logged, Reducing, Rerun
from fuzzer.campaign.progress import Progress
from fuzzer.campaign.tally import Tally
from fuzzer.store.fixes import should_pass
from fuzzer.store.log import Log
from fuzzer.store.unfinished import Unfinished
from fuzzer.triage.finding import UNKNOWN, Finding
from oracles.judging.bench import Trial
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner


class Intake:
    def __init__(self, progress: Progress, log: Log, installation: Installation) -> None:
        self._installation, plugin = installation, installation.plugin
        self._progress, self._store, self._log = progress, progress.store, log
        self._irs, self._plugin = [plan.scope.ir for plan in progress.plans], plugin or ""
        self._tvm = progress.plans[0].scope.build.environment["tvm"]
        self._unfinished = Unfinished(self._store.work, lambda ir: f"{self._tvm} {ir} {plugin}")
        # By key, the confirmed failures that are being reduced.
        self._in_hand: dict[str, Finding] = {}
        self._unsaved_hits: Counter[str] = Counter()
        # The id that a worker gave a finding, where another worker had stored it first.
        self._aliases: dict[str, str] = {}

    @property
    def known(self) -> tuple[Finding, ...]:
        return tuple(self._store.reproducers.values())

    def left_to_reduce(self) -> dict[str, Trial]:
        """What earlier campaigns on this build and plugin did not finish."""
        stored = {
            one.id: one.trial
            for one in self.known
            if not one.reduced
            and one.ir in self._irs
            and (one.environment.get("tvm"), one.plugin) == (self._tvm, self._plugin)
        }
        return stored | self._unfinished.take_over(self._irs)

    def handle(self, event: Event) -> None:
        if isinstance(event, Tally):
            self._progress.tally.add(event)
            for id_, hits in event.hits.items():
                self._hit(id_, hits)
        elif isinstance(event, Found) and not event.is_held:
            self._keep(event)
        elif isinstance(event, Found):
            self._in_hand[event.key] = event.finding
        elif isinstance(event, Reducing):
            self._unfinished.note(event.key, event.trial)
            self._progress.reducing = len(self._unfinished.trials)
            if not event.trial:
                self._in_hand.pop(event.key, None)
        elif isinstance(event, Rerun) and event.id in self._store.findings:
            if event.state != UNKNOWN:
                self._store.record(event.id, self._build_of(event.id), event.state)
        elif isinstance(event, Logged):
            self._log.write(event.text)

    def _build_of(self, id_: str) -> str:
        """Empty if a plugin that the finding does not need may have changed its result."""
        return self._tvm if bool(self._plugin) == bool(self._store.findings[id_].plugin) else ""

    @cached_property
    def _is_local(self) -> bool:
        with Runner(self._installation) as runner:
            return runner.is_local

    def _hit(self, id_: str, hits: int) -> None:
        if (id_ := self._aliases.get(id_, id_)) not in self._store.findings:
            return
        sighting = self._progress.saw(id_, hits)
        self._unsaved_hits[id_] += hits
        if should_pass(self._tvm, self._store.findings[id_], lambda: self._is_local):
            self._store.reopen(id_, self._tvm)
            sighting.new = sighting.returned = True

    def _keep(self, event: Found) -> str:
        store, finding = self._store, event.finding
        self._in_hand.pop(event.key, None)
        stored = event.key in store.findings
        id_, new = (event.key, False) if stored else store.add(finding, event.twins)
        if finding.id not in store.findings:
            self._aliases[finding.id] = id_
        # One that was stored unreduced may turn out to be another, which is marked as fixed.
        for twin in (twin for twin, fails in event.twins.items() if stored and fails):
            if twin != id_:
                self._hit(twin, 1)
        if new:
            self._progress.saw(id_, 1).new = True
        else:
            self._hit(id_, 1)
            # With a plugin that the finding does not need, it may be smaller by the plugin's fault.
            if self._build_of(id_):
                self._progress.sightings[id_].smaller |= store.offer(id_, finding)
        return id_

    def save_confirmed(self) -> None:
        """So that a campaign that is killed loses none of them."""
        self._unfinished.save(self._in_hand)

    def save_hits(self) -> None:
        while self._unsaved_hits:
            id_, hits = self._unsaved_hits.popitem()
            self._store.record(id_, self._build_of(id_), hits=hits)

    def close(self) -> None:
        """Store each confirmed failure as it is. The next campaign goes on reducing it."""
        unfinished = self._unfinished
        for key, finding in list(self._in_hand.items()):
            if (id_ := self._keep(Found(key, finding))) != key:
                unfinished.note(id_, unfinished.trials.get(key, finding.trial))
                unfinished.save([id_])
                unfinished.note(key, None)
        unfinished.save(unfinished.trials)
        self.save_hits()
