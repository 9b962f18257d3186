"""Virtual environments in the user's cache folder, one a release of TVM.

A virtual environment cannot be moved, so it is made in place, under a lock. It counts only once
its record is there, and that is written last: whatever has no record is made again from nothing.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from fuzzer import COMMAND
from fuzzer.builds.releases import NEWEST_PYTHON, OPENCL, RELEASES, Release
from fuzzer.store.files import write_atomically
from oracles.sandbox.cache import cache_folder
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner

FORMAT = 1
READY, ABSENT, INCOMPLETE = "ready", "not added", "incomplete"
_PIP = ("-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--no-user")
# Nothing is built from source. What TVM imports is compiled on its first start.
_WHEELS_ONLY = ("--only-binary", ":all:", "--no-compile", "--progress-bar", "off")
# These would send the packages somewhere else. pip's other settings, such as its index, hold.
_REDIRECTIONS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")
_PROGRESS = ("Downloading", "Using cached", "Installing", "WARNING: Retrying")


def root() -> Path:
    return cache_folder() / "envs"


@dataclass(frozen=True)
class Environment:
    release: Release

    @property
    def folder(self) -> Path:
        return root() / self.release.name

    @property
    def python(self) -> str:
        return str(self.folder / "bin" / "python")

    @property
    def _record(self) -> Path:
        return self.folder / "environment.json"

    @property
    def _description(self) -> dict[str, object]:
        return {"format": FORMAT, "packages": list(self.release.packages)}

    @property
    def state(self) -> str:
        try:
            complete = json.loads(self._record.read_bytes()) == self._description
        except (OSError, ValueError):
            complete = False
        # The interpreter is a link, and what it leads to may have been uninstalled.
        if complete and os.access(self.python, os.X_OK):
            return READY
        return INCOMPLETE if self.folder.exists() else ABSENT

    def installation(self, plugin: str | None = None) -> Installation:
        """Raises `SetupError` unless it is ready."""
        if (state := self.state) != READY:
            name = self.release.name
            raise SetupError(f"the environment {name} is {state}; run: {how_to_add(name)}")
        return Installation(self.python, plugin, isolated=True)

    def add(self, tell: Callable[[str], None] = lambda _line: None) -> bool:
        """Make it, or add what it lacks. Says whether it did either. Raises `SetupError`."""
        with self._locked(tell) as lock:
            if self.state == READY:
                return self._complete(lock, tell)
            if sys.version_info[:2] > NEWEST_PYTHON:
                newest = ".".join(map(str, NEWEST_PYTHON))
                raise SetupError(
                    f"cannot add {self.release.name}: it has no wheels for this Python; "
                    f"add it with Python {newest} or older"
                )
            self._remove()
            try:
                self._make(lock, tell)
            except BaseException:
                self._remove()
                raise
        return True

    @property
    def lacking(self) -> list[str]:
        """The frameworks that it does not have, or has in a version that its TVM cannot use."""
        folders = [str(path) for path in self.folder.glob("lib/*/site-packages")]
        versions = {one.name: one.version for one in metadata.distributions(path=folders)}
        return [
            str(need)
            for need in map(Requirement, self.release.frameworks)
            if (not need.marker or need.marker.evaluate())
            and not (need.name in versions and versions[need.name] in need.specifier)
        ]

    def _complete(self, lock: int, tell: Callable[[str], None]) -> bool:
        """If this fails, it is as ready as it was."""
        if not (lacking := self.lacking):
            return False
        tell(f"Adding to TVM {self.release.name}: {', '.join(lacking)}")
        command = [self.python, *_PIP, *_WHEELS_ONLY, *self.release.support, *lacking]
        if complaint := _run(command, lock, tell):
            raise SetupError(f"cannot complete {self.release.name}: {complaint}")
        return True

    @contextmanager
    def _locked(self, tell: Callable[[str], None]) -> Iterator[int]:
        root().mkdir(parents=True, exist_ok=True)
        with (root() / f"{self.release.name}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                tell(f"Waiting for another process that is adding {self.release.name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock.fileno()

    def _remove(self) -> None:
        if self.folder.exists():
            self._record.unlink(missing_ok=True)
            shutil.rmtree(self.folder)

    def _make(self, lock: int, tell: Callable[[str], None]) -> None:
        release = self.release
        tell(f"Adding TVM {release.name} in {self.folder}")
        tell(f"  It is {release.origin}{', pinned by hash' if release.hashes else ''}:")
        tell(f"  {' '.join(release.packages)}")
        needs = [*release.support, *release.frameworks, *OPENCL]
        commands = {"Making the environment": [sys.executable, "-m", "venv", str(self.folder)]}
        pip = [self.python, *_PIP, *_WHEELS_ONLY]
        if release.hashes:
            hashed = ["--no-deps", "--require-hashes", "--requirement", str(release.hashes)]
            commands["Installing TVM"] = [*pip, *hashed]
            commands["Installing what it needs"] = [*pip, *needs]
        else:
            commands["Installing TVM and what it needs"] = [*pip, *release.packages, *needs]
        for step, command in commands.items():
            tell(step)
            if complaint := _run(command, lock, tell):
                raise SetupError(f"cannot add {release.name}: {complaint}")
        tell("Checking that it builds and runs a program")
        Runner(Installation(self.python, isolated=True)).close()
        write_atomically(self._record, json.dumps(self._description) + "\n")


def _run(command: Sequence[str], lock: int, tell: Callable[[str], None]) -> str | None:
    """What went wrong, if anything did."""
    lines = []
    with subprocess.Popen(
        [command[0], "-I", "-u", *command[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env={name: value for name, value in os.environ.items() if name not in _REDIRECTIONS},
        # If we are killed, the lock stays taken for as long as the child can still write.
        pass_fds=[lock],
        # It has children of its own, which must end with it.
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            for line in filter(None, map(str.strip, process.stdout)):
                lines.append(line)
                if line.startswith(_PROGRESS):
                    tell(f"  {line}")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
    if not process.returncode:
        return None
    first_error = next((i for i, line in enumerate(lines) if line.startswith("ERROR")), -8)
    return " ".join(lines[first_error:])[:1500] or f"exit status {process.returncode}"


def how_to_add(name: str) -> str:
    return f"{COMMAND} env add {name}"


def every() -> list[Environment]:
    return [Environment(release) for release in RELEASES.values()]


def named(name: str) -> Environment:
    if name not in RELEASES:
        raise SetupError(f"unknown environment {name!r}; there are: {', '.join(RELEASES)}")
    return Environment(RELEASES[name])


def with_ir(ir: str) -> Environment:
    """The newest that has this IR: of those that are ready, if any is."""
    able = [one for one in reversed(every()) if ir in one.release.irs]
    return next((one for one in able if one.state == READY), able[0])
