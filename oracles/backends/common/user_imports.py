"""Lets the user's code, in TVM's process, import its own modules that have the names of ours.

Ours keep their names, so that our imports and pickles never change. Such a module of the user's is
loaded inside the package `_user`, and that is where their imports of it are sent.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

_OURS = ("corpus", "fuzzer", "generators", "oracles")
_THIS_FILE = Path(*__name__.split(".")).with_suffix(".py")
_USER = module_from_spec(ModuleSpec("_user", None, is_package=True))
# Before any folder of the user's is added.
_PATH = tuple(sys.path)
_import, _import_module = builtins.__import__, importlib.import_module


def allow_beside(file: str) -> None:
    """From now on, the modules in the file's folder can be imported."""
    # Last, so that a file that happens to lie there replaces nothing that TVM imports later.
    sys.path.append(str(Path(file).parent))
    sys.modules[_USER.__name__] = _USER
    builtins.__import__, importlib.import_module = _routed_import, _routed_import_module


@cache
def _foreign_folders() -> tuple[str, ...]:
    ours = (Path(__file__).parents[3] / package for package in _OURS)
    # A checkout of TVM holds its own tvm_ffi.
    tvms = (sys.modules[name].__path__[0] for name in ("tvm", "tvm_ffi") if name in sys.modules)
    # As by `pip install --target`.
    installs = (entry for entry in _PATH if any(Path(entry).glob("*.dist-info")))
    return tuple(f"{x}{os.sep}" for x in (*ours, Path(os.__file__).parent, *tvms, *installs))


def is_users(file: str) -> bool:
    """Whether a file of Python is neither installed, nor TVM's, nor ours."""
    installed = "site-packages" in file or "dist-packages" in file or file.startswith("<")
    return not (installed or file.startswith(_foreign_folders()))


def _routed(name: str) -> str:
    """What the caller of an import function means by `name`."""
    if (package := name.partition(".")[0]) not in _OURS:
        return name
    if sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] in _OURS:
        return name
    # Anew each time: the user's code may have added to the path.
    _USER.__path__ = [entry for entry in sys.path if not Path(entry, _THIS_FILE).exists()]
    return f"{_USER.__name__}.{name}" if PathFinder.find_spec(package, _USER.__path__) else name


def _routed_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    meant = name if level else _routed(name)
    try:
        module = _import(meant, globals, locals, fromlist, level)
    except ImportError as error:
        # An error whose last frame is this one would pass for a fault of ours.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise
    # `import a.b` binds the top package, `a`.
    return module if fromlist or meant == name else getattr(module, name.partition(".")[0])


def _routed_import_module(name: str, package: str | None = None) -> Any:
    return _import_module(_routed(name), package)
