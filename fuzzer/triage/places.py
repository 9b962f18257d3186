"""Which of TVM's files only notice faults that were made elsewhere."""

from __future__ import annotations

import re

from fuzzer.triage.diagnosis import Suspect
from oracles.outcome import Failure

_CHECKERS = re.compile(
    r"^(src|include/tvm)/(ir|te|node|script|support|ffi)/"
    r"|/support/|^src/(s_)?tirx?/(ir/|op/|analysis/|data_layout|schedule/(concrete|traced|state|analysis))"
    r"|^src/rela[xy]/(ir/|analysis/|op/op|op/tensor/binary|backend/vm/codegen_vm|utils)"
    r"|^src/relay/transforms/(type_infer|de_duplicate)|^python/tvm/relay/backend/vm"
    r"|^include/tvm/(?!topi/)|^src/runtime/(tensor|ndarray|vm/|memory/|logging)"
    r"|^python/tvm/(?!topi/(?!utils)|(s_tir/)?dlight/|backend/|relax/op/_op_gradient"
    r"|rela[xy]/(frontend|backend|op/strategy|transform/(?!transform\.py)))"
)


def is_checker(file: str) -> bool:
    return bool(_CHECKERS.search(file))


def recorded_suspects(failure: Failure) -> tuple[Suspect, ...]:
    """All that can be said with no TVM: where the error was raised."""
    found = []
    for place in failure.place.split(" in "):
        if match := re.fullmatch(r"(?!tvm_ffi)([\w/]+\.(py|cc))(?::(\w+))?", place):
            file = f"{'python/tvm' if match[2] == 'py' else 'src'}/{match[1]}"
            found.append(Suspect(file, match[3] or "", "the error is raised here"))
    return tuple(one for one in found if not is_checker(one.file))
