"""Which TVM the options stand for."""

from __future__ import annotations

import importlib.util
import os
import shutil
from argparse import Namespace
from pathlib import Path

from fuzzer.builds import environments
from fuzzer.builds.releases import RELEASES
from fuzzer.names import resolve
from oracles.config import Config
from oracles.languages import LANGUAGES
from oracles.sandbox.installation import Installation, SetupError


def _interpreter(text: str) -> str:
    path = os.path.expanduser(text)
    # A virtual environment stands for its interpreter.
    if found := shutil.which(path) or shutil.which(os.path.join(path, "bin", "python")):
        return os.path.abspath(found)
    raise SetupError(f"--tvm {text}: neither an interpreter nor one of {', '.join(RELEASES)}")


def _has_own(ir: str) -> bool:
    """Whether this interpreter's TVM has the IR. Importing it here would take seconds."""
    spec = importlib.util.find_spec("tvm")
    folders = spec and spec.submodule_search_locations
    return any(Path(folder, ir, "__init__.py").exists() for folder in folders or ())


def for_languages(options: Namespace) -> Installation:
    """The TVM for the languages that `--ir` names. Raises `SetupError`."""
    return installation(options, *map(Config, resolve("language", options.ir, LANGUAGES)))


def installation(options: Namespace, *configs: Config) -> Installation:
    """The TVM that the options name, or else one that can run these. Raises `SetupError`."""
    plugin = None
    if options.plugin is not None:
        plugin = os.path.abspath(os.path.expanduser(options.plugin))
        if not os.path.isfile(plugin):
            raise SetupError(f"--plugin {options.plugin}: no such file")
    if options.tvm in RELEASES:
        return environments.named(options.tvm).installation(plugin)
    if options.tvm is not None:
        return Installation(_interpreter(options.tvm), plugin)
    needed = (LANGUAGES[config.ir].tvm_package(config) for config in configs)
    if not (ir := next((package for package in needed if package and not _has_own(package)), "")):
        return Installation(plugin=plugin)
    if (environment := environments.with_ir(ir)).state != environments.READY:
        command = environments.how_to_add(environment.release.name)
        raise SetupError(f"this TVM has no {ir.capitalize()}; get one that has with: {command}")
    return environment.installation(plugin)
