"""Reads a device's complaint: whether TVM, the device or our own code is at fault."""

from __future__ import annotations

import re

from oracles.outcome import HOST_ACCESS, INVALID, KERNEL_DIED, REFUSAL, Failure

# What `host.Complaint` may say, with the kind of failure and its wording.
_MEANINGS = {
    "invalid source": ("invalid-ir", "{}"),
    "invalid launch": ("internal-error", "{}"),
    "data race": ("data-race", "Oclgrind: {}"),
    "overrun": ("crash", "{}"),
    "kernel died": ("crash", KERNEL_DIED + " {}"),
    "host access": ("crash", "The function {} " + HOST_ACCESS),
    "device lacks": (REFUSAL, "the device lacks {}"),
    "no device": (REFUSAL, "{}"),
    "device failed": (INVALID, "the device failed: {}"),
}
_COMPLAINT = re.compile(rf"\[({'|'.join(_MEANINGS)})\] (.*)((?s:.*))")
# What a real GPU lacks, and what other programs have taken of it, says nothing about TVM.
_BEYOND_THE_GPU = re.compile(
    r"out of memory|OUT_OF_(DEVICE_|HOST_)?MEMORY|CL_MEM_OBJECT_ALLOCATION_FAILURE"
    r"|devices? (is|are|is/are) busy|DEVICE_UNAVAILABLE|hipErrorOutOfMemory"
    r"|CL_INVALID_WORK_GROUP_SIZE|LAUNCH_OUT_OF_RESOURCES"
    r"|error: .*precision floating point not supported"
)
# How TVM's own CUDA build passes on what NVIDIA's compilers say.
_NVIDIA_FAILED = re.compile(r"NVRTC compilation failed|Compilation error:")
_NVIDIA_ERROR = re.compile(r"\(\d+\): error: (.*)")
# And how the `c` target passes on what the C++ compiler says.
_C_ERROR = re.compile(r"\blib\d+\.c:\d+:\d+: error: (.*)")
_MAX_DETAIL = 3000


def device_failure(error: Exception, stage: str) -> Failure | None:
    """None for an error that no device raised."""
    text = str(error)
    if _NVIDIA_FAILED.search(text) and (rejected := _NVIDIA_ERROR.search(text)):
        text = f"[invalid source] CUDA: {rejected[1]}"
    elif rejected := _C_ERROR.search(text):
        text = f"[invalid source] C: {rejected[1]}"
    if not (found := _COMPLAINT.search(text)):
        limit = _BEYOND_THE_GPU.search(str(error))
        return limit and Failure(REFUSAL, f"beyond the device's limits: {limit[0][-80:]}", stage)
    what, first, rest = found.groups()
    kind, wording = _MEANINGS[what]
    message, place = wording.format(first)[:400], ""
    if what == "invalid source":
        # The compiler's words tell one such fault from another, whichever operator meets it.
        language, _, words = first.partition(": ")
        message, place = f"{words} (in the generated {language})"[:400], f"{language} generator"
    return Failure(kind, message, stage, place=place, detail=(message + rest)[:_MAX_DETAIL])
