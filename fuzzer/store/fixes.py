"""Which builds of TVM have a finding's fix."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata

from packaging.version import InvalidVersion, Version

from fuzzer.triage.finding import Finding
from fuzzer.triage.replay import FAILS, PASSES
from oracles.sandbox.installation import SetupError


def _version(name: str) -> Version:
    """One that cannot be read is as late as can be: in doubt a return is announced."""
    with suppress(InvalidVersion):
        # A release's wheel may say `.post1` where its source does not.
        return Version(re.sub(r"\.post\d+|[+ ].*", "", name))
    return Version("1000000")


def _installed_wheel() -> str:
    return next((wheel.version for wheel in metadata.distributions(name="apache-tvm")), "0")


def likely_fix(finding: Finding, in_use: Callable[[], str] = _installed_wheel) -> str:
    """The oldest build on which it has passed since it last failed. Failing that, the TVM that
    a plain `replay` would run it on."""
    found = finding.environment.get("tvm", "")
    results = {**finding.releases, **finding.builds}
    last = max([found, *(name for name in results if results[name] == FAILS)], key=_version)
    passing = [name for name in results if results[name] == PASSES]
    if later := [name for name in passing if _version(name) >= _version(last)]:
        return min(later, key=_version)
    if not finding.plugin and not finding.language.tvm_package(finding.trial.subject):
        with suppress(SetupError):
            return max(found, in_use(), key=_version)
    return found


def has_fix(tvm: str, finding: Finding) -> bool:
    """Whether the finding is marked as fixed on this build or an earlier one."""
    if finding.status != "fixed":
        return False
    return _version(tvm) >= _version(finding.mark.fixed_on or likely_fix(finding))


def should_pass(tvm: str, finding: Finding, is_local: Callable[[], bool]) -> bool:
    """The same, but a release lacks the patch that was tried on a local copy of it."""
    if not has_fix(tvm, finding):
        return False
    fixed_on = finding.mark.fixed_on
    is_patch = fixed_on.endswith(")") and _version(fixed_on) == _version(tvm)
    return not is_patch or is_local()
