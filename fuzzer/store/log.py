"""A log of bounded size: TVM's chatter, and the programs of its refusals and of our faults."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

_MAX_BYTES = 8 << 20


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, text: str) -> None:
        # A log is not worth a campaign.
        with suppress(OSError):
            with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
                full = file.tell() > _MAX_BYTES
            if full:
                self.path.replace(self.path.with_suffix(".old.log"))
