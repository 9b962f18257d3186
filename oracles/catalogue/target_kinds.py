"""What is known of each kind of target without asking TVM, and how a target is written."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from generators.core import dtypes
from oracles.outcome import RUNAWAY, Failure

# Three values of `Config.device`. The others name software GPUs.
NATIVE = "native"
GENERATE = "none"
QEMU = "qemu"
# After a software device's name: that device under changes that alter no kernel's meaning.
ALTERED = ", altered"


def is_real(description: str) -> bool:
    """Of a `Device`, as a finding records it. One that only compiles is not real, nor software."""
    return description.startswith("real")


def is_software(description: str) -> bool:
    return description.startswith("software")


@dataclass(frozen=True)
class Device:
    """What runs a target's code on this machine."""

    way: str
    # Says whether it is real or software.
    description: str
    executes: bool = False

    @property
    def is_software(self) -> bool:
        return is_software(self.description)


@dataclass(frozen=True)
class Kind:
    # The dtypes that its language has. A device may lack some, and says so when it meets them.
    dtypes: tuple[str, ...] = dtypes.STANDARD
    # What TVM would otherwise ask a device for.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # How to get a software device. Empty where there is none.
    install: str = ""


_NO_FLOAT64 = tuple(dtype for dtype in dtypes.STANDARD if dtype != "float64")
GPU_KINDS = {
    # PoCL has a wheel for x86-64 Linux alone.
    "opencl": Kind(install="pip install pyopencl, and the system's PoCL (Debian: pocl-opencl-icd)"),
    "cuda": Kind(
        defaults={
            "arch": "sm_80",
            "max_threads_per_block": 1024,
            "max_shared_memory_per_block": 48 << 10,
        },
        install="install g++ to run it, or nvcc to compile it",
    ),
    "webgpu": Kind(
        ("float32", "float16", "int32", "uint32"),
        install="pip install wgpu, and without a GPU install lavapipe (mesa-vulkan-drivers)",
    ),
    "rocm": Kind(defaults={"mcpu": "gfx90a"}),
    "metal": Kind(_NO_FLOAT64),
    "vulkan": Kind(("float32", "int32", "uint32")),
}
# The schedules that TVM's own GPU pipeline tries in turn, before its fallback.
GPU_RULES = tuple(
    f"dlight.gpu.{rule}" for rule in ("Matmul", "GEMV", "Reduction", "GeneralReduction")
)
# The source that `c` gives defines no type for a half.
_C = Kind(tuple(dtype for dtype in dtypes.STANDARD if dtype != "float16"), install="install g++")
KINDS = {"llvm": Kind(dtypes.ALL), "c": _C, **GPU_KINDS}
_ARM = {"kind": "llvm", "mtriple": "aarch64-linux-gnu"}
# The processors that have a name here. Plain `llvm` uses no more than SSE2 on x86-64.
CPUS: dict[str, dict[str, Any]] = {
    "native": {"kind": "llvm", "mcpu": "native"},
    "neon": {**_ARM, "mattr": ["+neon"]},
    "sve": {**_ARM, "mcpu": "neoverse-v1", "mattr": ["+sve"]},
    "rvv": {
        "kind": "llvm",
        "mtriple": "riscv64-linux-gnu",
        "mcpu": "generic-rv64",
        "mabi": "lp64d",
        "mattr": ["+64bit", "+m", "+a", "+f", "+d", "+c", "+v"],
    },
    "c": {"kind": "c"},
}

_WORD = re.compile(r"[\w.+=:-]{1,80}", re.A)


def _is_plain(value: Any) -> bool:
    words = value if isinstance(value, list) else [value]
    return isinstance(value, int) or all(isinstance(w, str) and _WORD.fullmatch(w) for w in words)


def _from_words(text: str) -> dict[str, Any]:
    kind, *options = text.split() or [""]
    description: dict[str, Any] = {"kind": kind.lower()}
    for option in options:
        name, equals, value = option.lstrip("-").partition("=")
        if name in ("mattr", "keys"):
            description[name] = value.split(",")
        else:
            description[name] = int(value) if value.isdecimal() else value if equals else True
    return description


def describe_target(text: str) -> dict[str, Any]:
    """From a kind, TVM's JSON, or its older form `llvm -mcpu=haswell`. Raises `ValueError`."""
    if text in CPUS:
        return CPUS[text]
    description = json.loads(text) if text.lstrip().startswith("{") else _from_words(text)
    if not isinstance(kind := description.get("kind"), str) or kind not in KINDS:
        raise ValueError(f"it is not one of {', '.join(KINDS | CPUS)}")
    for name, value in description.items():
        if not (_WORD.fullmatch(name) and _is_plain(value)):
            raise ValueError(f"{name[:40]!r} must be a number, a word or a list of words")
    return dict(description)


def canonical_target(text: str) -> str:
    """As `Config.target` holds it. Raises `ValueError`."""
    if text.lower() in CPUS:
        return text.lower()
    description = describe_target(text)
    return json.dumps(description) if len(description) > 1 else str(description["kind"])


def kind_of(target: str) -> str:
    """Empty for a target that cannot be read."""
    try:
        return target if target in KINDS else str(describe_target(target)["kind"])
    except ValueError:
        return ""


def architecture_of(target: str) -> str:
    """Empty unless the target names one."""
    return str(describe_target(target).get("mtriple", "")).partition("-")[0]


def advice_for(target: str) -> str:
    """How to get something that runs it. Empty where nothing does."""
    if (architecture := architecture_of(target)) in map(architecture_of, CPUS) and architecture:
        return f"install qemu-user and gcc-{architecture}-linux-gnu, for TVM 0.25 or later"
    return KINDS[kind_of(target)].install


def is_invalid_source(failure: Failure) -> bool:
    """Whether a device's compiler rejected what TVM generated."""
    return failure.kind == "invalid-ir" and failure.place.endswith(" generator")


def is_checkers_report(failure: Failure) -> bool:
    """Whether a device that checks its kernels saw a race, or an access outside a buffer."""
    overrun = failure.kind == "crash" and not failure.message.startswith(("the process", RUNAWAY))
    return failure.kind == "data-race" or bool(overrun)
