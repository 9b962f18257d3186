"""How each pass is used, by its own documentation. Every module here is loaded."""

# ruff: noqa: F401
import importlib
import pkgutil

from oracles.catalogue.entry import (
    CLEANUPS,
    LEFT_OUT,
    PASSES,
    ROUND_TRIPS,
    Pass,
    admits,
    deciding_call,
    differentiates,
    entry_for,
    in_effect,
    is_cheap,
    is_legal,
    is_scheduled,
    prerequisites,
    skipped_by_build,
)

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
