"""Names as people type them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping

from oracles.sandbox.installation import SetupError


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "").replace("-", "")


def resolve(
    what: str, typed: Iterable[str], names: Iterable[str], aliases: Mapping[str, str] | None = None
) -> tuple[str, ...]:
    """The proper names, in any letter case. Raises `SetupError` with the nearest ones."""
    names = list(names)
    spellings = {_folded(alias): name for alias, name in (aliases or {}).items()}
    # Of names that read alike, the first is meant.
    spellings |= {_folded(name): name for name in reversed(names)}
    found = []
    for name in typed:
        if _folded(name) not in spellings:
            near = difflib.get_close_matches(_folded(name), spellings, 4, 0.55)
            hint = " or ".join(dict.fromkeys(spellings[one] for one in near))
            everything = f"; there are: {', '.join(names)}" if len(names) < 70 else ""
            raise SetupError(
                f"unknown {what} {name!r}{f'; did you mean {hint}?' if near else everything}"
            )
        found.append(name if name in names else spellings[_folded(name)])
    return tuple(dict.fromkeys(found))
