"""Replay findings on every release that `env add` has made, and say when each came and went.

This interpreter's TVM takes part too, and so does the one that --tvm names. The results are
recorded in each finding. Exit status: 0, or 2 if a finding or a TVM could not be used.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from fuzzer.builds import choosing, environments
from fuzzer.builds.bisecting import history, in_order, recorded
from fuzzer.builds.releases import RELEASES, name_of
from fuzzer.cli import options as shared
from fuzzer.reports.terminal import complain, say
from fuzzer.store.folder import amend
from fuzzer.store.lookup import read_all
from fuzzer.text import one_line
from fuzzer.triage.finding import Finding
from fuzzer.triage.replay import UNKNOWN, Replayed, replay
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a finding, or a crashes folder")
    shared.add_out(parser)
    shared.add_installation(parser)
    shared.add_json(parser)


def _with_result(release: str, result: Replayed, finding: Finding) -> dict[str, object]:
    return {"releases": recorded(finding.releases, release, result)}


class _Bisection:
    def __init__(self, findings: Mapping[Path, Finding]) -> None:
        self.findings = findings
        self.results: dict[Path, dict[str, Replayed]] = {path: {} for path in findings}
        self.tried: set[str] = set()
        self.complete = True

    def give_up_on(self, problem: object) -> None:
        complain(problem)
        self.complete = False

    def try_on(self, installation: Installation, name: str | None, named: bool) -> None:
        """Without a `name` it goes by its version. One `named` by its path may be a fork."""
        with Runner(installation) as runner:
            version = runner.build.environment["tvm"]
            if named:
                name = f"{version} (--tvm)"
            elif not name:
                name = name_of(version) if runner.tvm.is_published_wheel() else f"{version} (local)"
            self.tried.add(name)
            for path, finding in self.findings.items():
                # A second interpreter with that release may have more, such as PyTorch.
                if (earlier := self.results[path].get(name)) and earlier.state != UNKNOWN:
                    continue
                result = self.results[path][name] = replay(runner, finding, across_releases=True)
                say(one_line(f"{name}: {finding.id}: {result.state}"), stderr=True, style="dim")
                # With a plugin that the finding does not need, the result is not that release's.
                if installation.plugin and not finding.plugin:
                    continue
                try:
                    amend(path, partial(_with_result, name, result))
                except (SetupError, OSError) as error:
                    self.give_up_on(f"{finding.id}: the result is not recorded: {error}")

    def rows(self) -> Iterator[dict[str, object]]:
        for path, finding in self.findings.items():
            states = self.states(path)
            reasons = {name: one.why for name, one in self.results[path].items() if one.why}
            about = {"id": finding.id, "path": str(path), "releases": states, "reasons": reasons}
            yield about | vars(history(states))

    def states(self, path: Path) -> dict[str, str]:
        return in_order({name: result.state for name, result in self.results[path].items()})

    def show(self) -> None:
        width = max(map(len, self.tried), default=0)
        for path, finding in self.findings.items():
            states = self.states(path)
            say(one_line(f"{finding.id}: {history(states).summary}"), style="bold")
            for name, state in states.items():
                why = self.results[path][name].why
                say(one_line(f"  {name:<{width}}  {state:<{len(UNKNOWN)}}  {why[:200]}").rstrip())


def _builds(chosen: Installation, tvm: str | None) -> list[tuple[Installation, str | None, bool]]:
    ready = [one for one in environments.every() if one.state == environments.READY]
    builds: list[tuple[Installation, str | None, bool]] = [
        (one.installation(chosen.plugin), one.release.name, False) for one in ready
    ]
    builds.append((Installation(plugin=chosen.plugin), None, False))
    return builds + [(chosen, None, True)] * (tvm is not None and tvm not in RELEASES)


def run(options: Namespace) -> int:
    chosen = choosing.installation(options)
    findings, damaged = read_all(options.paths, options.out)
    if not findings and not damaged:
        raise SetupError(f"there are no findings in {', '.join(options.paths)}")
    bisection = _Bisection(findings)
    for complaint in damaged.values():
        bisection.give_up_on(complaint)
    try:
        for build in _builds(chosen, options.tvm) if findings else ():
            try:
                bisection.try_on(*build)
            except SetupError as error:
                bisection.give_up_on(error)
    except KeyboardInterrupt:
        bisection.give_up_on("interrupted; these are the results so far")
    if options.json:
        print(json.dumps({"findings": list(bisection.rows())}))
    else:
        bisection.show()
    if findings and (missing := [name for name in RELEASES if name not in bisection.tried]):
        command = environments.how_to_add(" ".join(missing))
        say(f"Not tried: {', '.join(missing)}. To add: {command}", stderr=True)
    return 0 if bisection.complete else 2
