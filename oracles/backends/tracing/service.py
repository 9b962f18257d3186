"""A service of the sandbox: start a trace, and say where native code has its source."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from functools import cache

import tvm

from oracles import catalogue
from oracles.backends.common import versions
from oracles.backends.tracing import native
from oracles.backends.tracing.recorder import Recorder, hook_of
from oracles.catalogue.analysers import ANALYSERS
from oracles.catalogue.target_kinds import KINDS
from oracles.catalogue.tir_passes import ROUND_TRIP
from oracles.config import Config
from oracles.trace import Place

# Where passes are registered, by the prefix of their names.
_PASS_PACKAGES = ("relax.transform", "relax.backend", "relay._transform")
_LOOP_PACKAGES = ("tirx.transform", "s_tir.transform", "tir.transform")
# A file's name may inflect a word of its pass's.
_STEM = 4
# Passes that are not named as their files are, which no check near them cites.
_FILES = {
    "ConvertToDataflow": "convert_dataflow",
    "AnnotateEntryFunc": "primfunc_utils",
    **dict.fromkeys(("LazyGetInput", "LazySetOutput"), "lazy_transform_params"),
}
# The C++ library has its own `src/`. No program here is distributed, but those files are linked
# early, and so hold templates that all the others call.
_NEVER_RUN = re.compile(r"^src/c\+\+|/(distributed|ccl)/")
# Every pass walks its tree through these, and their files have no check to be known by.
_TRAVERSAL = re.compile(r"::(Object|Expr|StmtExpr)(Visitor|Mutator)::")


def start(path: str, left_out: str, interpreting: bool) -> None:
    """Until this process ends. With a pass that is `left_out`, only passes are watched. If
    `interpreting`, the kernels' meaning is compared after each pass on loops."""
    recorder = Recorder(path, left_out, interpreting)
    recorder.watch_passes()
    if not left_out:
        recorder.watch_hooks()
        recorder.watch_failures()
        recorder.watch_python()


def _likeness(words: Sequence[str], file: str) -> float:
    """The share of the words in a file's name that a pass's has too."""
    own = posixpath.basename(file).partition(".")[0].split("_")
    return sum(word[:_STEM] in "".join(words) for word in own) / len(own)


def _file_of_pass(name: str, cited: Sequence[str]) -> str:
    """Files are linked in alphabetical order, so one with no check lies between those cited."""
    words = [x.lower() for x in re.findall(r"VDevice|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    best = max(cited, key=lambda file: _likeness(words, file))
    own = f"{posixpath.dirname(max(cited))}/{_FILES.get(name) or '_'.join(words)}.cc"
    is_between = min(cited) <= own <= max(cited)
    return own if is_between and _likeness(words, best) <= 0.5 else best


def _code_of_global(name: str) -> int:
    function = tvm.get_global_func(name, allow_missing=True)
    return 0 if function is None else native.code_of(function)


@cache
def place_of_pass(name: str, ir: str) -> Place | None:
    """None for one that is written in Python, or registered under another name."""
    if name in ANALYSERS:
        return Place(f"src/{versions.ANALYSIS}/{ANALYSERS[name].source}.cc", name)
    if name == ROUND_TRIP:
        # Each kind of node has its own file there.
        return Place(versions.printer_of(ir))
    if code := catalogue.entry_for(Config().ir, name).code:
        return Place(code)
    prefix, _, bare = name.rpartition(".")
    graph = sorted(_PASS_PACKAGES, key=lambda package: not package.startswith(ir))
    packages = [f"{prefix}.transform", *_LOOP_PACKAGES] if prefix else [*graph, *_LOOP_PACKAGES]
    addresses = (_code_of_global(f"{package}.{bare}") for package in packages)
    if not (files := native.files_around(next(filter(None, addresses), 0))):
        return None
    return Place(_file_of_pass(bare, files), bare)


def _at(address: int) -> Place | None:
    files = native.files_around(address)
    return Place(files[0], native.function_at(address)) if files else None


def place_of_hook(operator: str, name: str) -> Place | None:
    """The file that declares the operator: a hook may be one that many operators share."""
    hook, maker = hook_of(operator, name), operator.replace("relax.", "relax.op.", 1)
    address = _code_of_global(maker) or (0 if hook is None else native.code_of(hook))
    # A file with no check lies between those that are cited. A namespace is a folder.
    folder = f"/{operator.split('.')[-2]}/"
    files = native.files_around(address)
    if files and folder not in files[0] and folder in files[-1]:
        return Place(f"{posixpath.dirname(files[-1])}/")
    return _at(address)


# Taken before any fork: an emulator replaces these for the rest of its process's life.
_GENERATORS = {kind: _code_of_global(f"target.build.{kind}") for kind in KINDS}


def place_of_generator(kind: str) -> Place | None:
    return _at(_GENERATORS.get(kind, 0))


def place_of_primitive(name: str) -> Place | None:
    """Of a schedule primitive, by its name in Python."""
    wanted = f"tvm::{versions.SCHEDULING}::{name.replace('_', '')}".lower()
    found = (address for symbol, address, _ in native.exported() if symbol.lower() == wanted)
    return _at(next(found, 0))


def places_of_stack(addresses: Sequence[int]) -> list[Place]:
    places = filter(None, map(_at, addresses))
    return [x for x in places if not (_NEVER_RUN.search(x.file) or _TRAVERSAL.search(x.function))]


def places_of_throw(addresses: Sequence[int]) -> list[Place]:
    """Only frames that lie between two citations of one file, or have a name."""
    # The innermost throws for every check, and lies in whichever file was linked first.
    sure = (
        at for at in addresses[1:] if native.function_at(at) or len(native.files_around(at)) == 1
    )
    return places_of_stack(list(sure))
