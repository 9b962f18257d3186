"""Tells an error that TVM raises on purpose, to decline a program, from an accidental one."""

from __future__ import annotations

import re

_REFUSES = re.compile(
    r"(\b(not|cannot|only)|n't)( \w+){0,2} (support|implement)|\bunimplement|only applies"
    r"|\bunsupport|schedule not registered|Cannot convert type \w+x\d+ to C type"
    r"|Failed to vectorize loop with extent|Cannot unroll non-constant loop"
    r"|\bsupports? only\b|cannot (handle this intrinsic|emit this Relax operator)",
    re.I,
)
# What Python and NumPy say when a value is not what some code expects.
_PYTHONS_OWN = re.compile(
    r"unsupported (operand type\(s\)|format string)|not supported between instances"
    r"|object does(n't| not) support|ufunc \S+ not supported"
    r"|numpy boolean \w+, .*? is not supported"
)
# Code that passes operands along, on meeting an object of a class that its caller should not give.
_MISHANDLED = re.compile(r"not supported type in emit_te|Operator overloading is not supported")
# It looks for TVM's own headers and libraries, which an installation may lack.
_INSTALLATION = ("libinfo.py:", "_ffi/libinfo.py:")
# An operator's own lowering, and not the shared code that it calls.
_OWN_LOWERING = re.compile(r"(topi|relax/transform/legalize_ops)/\S+")
# A whole sentence, written in advance, about a kind of operand: "Cannot gather from a scalar".
# One that quotes this program's values says that they are wrong, which of a valid program is false.
_DECLINES_A_KIND = re.compile(r": (can ?not|can't|unable to)( \w+){1,2} an? [\w -]+\.?$", re.I)
# A generator of source, naming the widths of a dtype that it can write.
_GENERATOR = re.compile(r"\S*/codegen_\w+\.cc")
_STATES_WIDTHS = re.compile(r"expect\w* \d+(,? (or )?\d+)+ bits")
_NODE_CONSTRUCTORS = re.compile(r"\bir/(prim/)?(stmt|expr|const_fold)\.")


def is_refusal(message: str, place: str) -> bool:
    """Of an error's message, and where in TVM it was raised."""
    declined = _OWN_LOWERING.fullmatch(place) and _DECLINES_A_KIND.search(message)
    declined = declined or (_GENERATOR.fullmatch(place) and _STATES_WIDTHS.search(message))
    refused = _REFUSES.search(_PYTHONS_OWN.sub("", message)) and not _MISHANDLED.search(message)
    return bool(declined or refused or place.startswith(_INSTALLATION))


def refuses_step(message: str, place: str) -> bool:
    """Many a step of a schedule is refused by a bare check. But one that makes an invalid node of
    IR, as by mixing two index types, has been accepted and has gone wrong."""
    return not ("mismatched types" in message or _NODE_CONSTRUCTORS.search(place))
