"""What the child is doing, told beforehand so that it is known should the child die."""

from __future__ import annotations

from collections.abc import Callable

listener: Callable[[tuple[str, str]], None] | None = None
current = ("", "")


def enter(stage: str, culprit: str = "") -> None:
    global current
    current = (stage, culprit)
    if listener:
        listener(current)
