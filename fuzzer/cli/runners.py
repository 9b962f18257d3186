"""The TVMs that stored findings need, each started when it is first wanted."""

from __future__ import annotations

from argparse import Namespace

from fuzzer.builds import choosing
from fuzzer.triage.finding import Finding
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner


class NoTvmFor(SetupError):
    """The options are right, but no TVM here has the finding's IR."""


class Runners:
    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._started: dict[Installation, Runner] = {}

    def for_finding(self, finding: Finding) -> Runner:
        """Raises `SetupError`."""
        choosing.installation(self._options)
        try:
            installation = choosing.installation(self._options, finding.trial.subject)
        except SetupError as error:
            raise NoTvmFor(str(error)) from None
        if installation not in self._started:
            self._started[installation] = Runner(installation)
        return self._started[installation]

    def close(self) -> None:
        while self._started:
            self._started.popitem()[1].close()
