"""What a failure shows: its text and place, parsed once, without what varies by chance."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePath

from oracles.outcome import STATEMENT, WRONG_VALUES, Failure

_CONDITION = re.compile(
    r"Check failed: (.+?)(?= \([^()]* vs\. | is false\b| ?: |$)(?: is false)?(.*)"
)
_PRINTED_CODE = re.compile(r"# from tvm\.script|\bfn \(|\bdef @")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|\"[^\"]*\"|`[^`]*`|(?<!\w)'[^']*'")
# As `difference` words it.
_WRONG_DTYPE = re.compile(r" is \w+(\[[\d,]*\]) where \w+\1 is expected$")
_WRONG_SHAPE = re.compile(r" is \w+\[[\d,]*\] where \w+\[[\d,]*\] is expected$")
# Words that are names: of a dtype, or of variables.
_NAMES = ("bool", "lv", "gv", "n", "m", "p")
# An error raised here is about whatever code some lowering produced, and does not name it.
_SHARED_PLACE = re.compile(
    r"^(tirx?|te|ir|arith|ffi|runtime|script|node|cython)/\S*$|^\S*tvm_ffi"
    r"|/concrete_schedule\.cc$"
)
# These check types and scopes. They notice a fault that was made earlier, each in its own words.
_CHECKER = re.compile(
    r"^(rela[xy]/(ir/|analysis/|op/|type\.h|struct_info\.h|backend/vm/codegen_vm)|ir/diagnostic)"
)


def _plain_words(text: str, most: int) -> str:
    while (shorter := _BRACKETED.sub(" ", text)) != text:
        text = shorter
    parts = (word.strip(".,:;!") for word in text.split())
    plain = (word for word in parts if word.isalpha() and word not in _NAMES)
    # A capital inside a word marks a class's name. The exception's own says something.
    return " ".join([w for w in plain if w[1:] == w[1:].lower() or w.endswith("Error")][:most])


def error_text(message: str) -> str:
    """An error's text without its numbers and names. Further on, messages quote the program."""
    message = _PRINTED_CODE.split(message)[0]
    if check := _CONDITION.search(message):
        return f"{check[1]}: {_plain_words(check[2], 4)}"
    # What LLVM's verifier complains of lies between a preamble and the instruction that it quotes.
    _, preamble, complaint = message.rpartition("verification failed with the following errors:")
    return _plain_words(complaint.partition(" %")[0] if preamble else complaint, 8)


def wrong_part(failure: Failure) -> str:
    """What is wrong with a result, if not its values. One call that gets another part wrong
    mostly has another bug."""
    if _WRONG_DTYPE.search(failure.message):
        return "dtype"
    return "shape" if _WRONG_SHAPE.search(failure.message) else ""


def keeps_wrong_dtype(before: Failure, after: Failure) -> bool:
    """Wrong values can give a wrong shape further on, but no wrong dtype: that is another bug."""
    return wrong_part(before) != "dtype" or wrong_part(after) == "dtype"


@dataclass(frozen=True)
class Symptom:
    """What a failure shows before it is reduced."""

    kind: str
    place: str = ""
    text: str = ""
    # Of an importer. Python's own errors read alike, wherever in a long converter they are raised.
    statement: str = ""

    @property
    def is_downstream(self) -> bool:
        """It is one of many ways in which a fault made elsewhere can show."""
        return self == Symptom(WRONG_VALUES[0]) or bool(_CHECKER.search(self.place))

    @property
    def names_cause(self) -> bool:
        """It was raised in one operator's or pass's own code."""
        return bool(self.place) and not (self.is_downstream or _SHARED_PLACE.search(self.place))

    @staticmethod
    def of(failure: Failure, plugin: str | None = None) -> Symptom:
        # One device shows a race as such, and another as wrong values.
        if failure.kind in (*WRONG_VALUES, "data-race"):
            # A language that reads each pass's result back knows the first that is wrong.
            return Symptom(WRONG_VALUES[0], text=failure.culprit * (failure.stage == "pass"))
        place = failure.place
        if plugin:
            # A plugin is the same wherever it is kept.
            place = re.sub(rf"(\S*/)?{re.escape(PurePath(plugin).name)}(?=:)", "plugin", place)
        if failure.kind in ("crash", "hang"):
            # Which signal comes of a wild access is chance.
            return Symptom(failure.kind, place, failure.stage)
        statement = "".join(re.findall(rf"^{STATEMENT}(.*)", failure.detail, re.M)[:1])
        return Symptom(failure.kind, place, error_text(failure.message), statement)
