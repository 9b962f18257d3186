"""Failures that are being reduced. They wait on disk, so that the next campaign can finish them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import psutil

from fuzzer.store.files import read_json, write_json
from generators.core.tensors import IllTyped
from oracles.judging.bench import Trial
from oracles.languages.trials import trial_from_json, trial_to_json
from oracles.sandbox.installation import SetupError

FORMAT = 1


def _is_running(owner: object) -> bool:
    with suppress(psutil.Error, TypeError, ValueError, LookupError):
        pid, started = owner  # type: ignore[misc]
        process = psutil.Process(pid)  # type: ignore[has-type]
        return bool(abs(process.create_time() - started) < 2 and process.status() != "zombie")  # type: ignore[has-type]
    return False


class Unfinished:
    def __init__(self, work: Path, setting: Callable[[str], str]) -> None:
        """Only a campaign with the same `setting` (TVM, language and plugin) takes one over."""
        self._folder, self._setting = work / "unfinished", setting
        self._owner = [os.getpid(), psutil.Process().create_time()]
        self._unsaved: dict[str, Trial] = {}
        # The best form so far of each, by key.
        self.trials: dict[str, Trial] = {}

    def take_over(self, irs: Collection[str]) -> dict[str, Trial]:
        found, settings = {}, list(map(self._setting, irs))
        for path in sorted(self._folder.glob("*.json")):
            # What cannot be read is left for a release that can.
            with suppress(SetupError, IllTyped):
                data = read_json(path)
                if data.get("setting") in settings and not _is_running(data.get("owner")):
                    found[path.stem] = trial_from_json(data)
                    self.note(path.stem, found[path.stem])
        self.save(found)
        return found

    def note(self, key: str, trial: Trial | None) -> None:
        if trial:
            self.trials[key] = self._unsaved[key] = trial
        else:
            self.trials.pop(key, None)
            self._unsaved.pop(key, None)
            (self._folder / f"{key}.json").unlink(missing_ok=True)

    def save(self, keys: Collection[str]) -> None:
        for key in self._unsaved.keys() & keys:
            trial = self._unsaved.pop(key)
            head = {
                "format": FORMAT,
                "setting": self._setting(trial.subject.ir),
                "owner": self._owner,
            }
            write_json(self._folder / f"{key}.json", head | trial_to_json(trial))
