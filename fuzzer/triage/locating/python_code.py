"""Weighs the Python functions that a failing run went through."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from fuzzer.triage.finding import Finding
from fuzzer.triage.identity import ALIASED
from oracles.catalogue.target_kinds import is_invalid_source
from oracles.config import Config
from oracles.outcome import IMPORT
from oracles.trace import Function, Place, Trace

_LOWERING = re.compile(r"/topi/|/legalize_ops/|/relay/op/(strategy/|(\w+/)?_\w+\.py)|/dispatch_")
# The modules of TOPI whose C++ is in a header of another name.
_HEADERS = {"math": "elemwise", "tensor": "elemwise", "nn/elemwise": "nn"}


def fillers(finding: Finding) -> set[str]:
    """The operators that only stand for any, beside some that do not."""
    sites = finding.language.grammar.sites(finding.trial.program)
    return {site.operator for site in sites if site.filler and not all(x.filler for x in sites)}


def _merged(trace: Trace) -> dict[Place, Function]:
    """A nested function counts as the one around it, if that ran too."""
    places = {function.place for function in trace.functions}
    merged: dict[Place, Function] = {}
    for function in trace.functions:
        file, parts = function.place.file, function.place.function.split(".")
        around = (Place(file, ".".join(parts[: at + 1])) for at in range(len(parts)))
        place = next(place for place in around if place in places)
        if place.function:
            # The one around a handler may only have made it, long before.
            is_under_it = any(x.place == place for x in _chain(function.caller))
            if (
                function.is_handler
                and not is_under_it
                and not merged.get(place, function).is_handler
            ):
                del merged[place]
            whole = merged.setdefault(place, replace(function, place=place, lines=set()))
            whole.lines |= function.lines
            whole.words |= function.words
            whole.passes = whole.passes | function.passes
            whole.schedules |= function.schedules
    return merged


def whole(trace: Trace, frame: Place) -> Place:
    """The function that a traceback's frame belongs to, which gives only a nested one's name."""
    name, merged = frame.function.rpartition(".")[2], _merged(trace)
    for place in (one.place for one in reversed(trace.functions) if one.place.file == frame.file):
        if place.function.rpartition(".")[2] == name:
            around = (x for x in merged if f"{place.function}.".startswith(f"{x.function}."))
            return next((x for x in around if x.file == frame.file), frame)
    return frame


def _chain(function: Function | None) -> list[Function]:
    """From the outermost."""
    return [*_chain(function.caller), function] if function else []


def _is_named_after(function: Function, operators: Collection[str]) -> bool:
    def plain(name: str) -> str:
        return f"_{name.lower().replace('.', '_')}_"

    return any(plain(op.rpartition(".")[2]) in plain(function.place.function) for op in operators)


def _is_under_a_handler(function: Function) -> bool:
    return any(each.is_handler for each in _chain(function))


def _imports_a_subgraph(function: Function) -> bool:
    return "subgraph" in function.place.function


def _in_an_importer(finding: Finding, function: Function, operators: str) -> tuple[float, str]:
    if function.is_handler and _is_named_after(function, last := finding.identity.producers[-1:]):
        return 100, f"it imports {last[0]}, and the next converter fails on its result"
    if _imports_a_subgraph(function):
        # After the import, any pass may be what mishandles a branch.
        weight = 106 if finding.failure.stage == IMPORT else 80
        return weight, "it imports a subgraph, and the bug needs one"
    if _is_under_a_handler(function):
        what = "it imports" if function.is_handler else "the importer calls it for"
        callers = _chain(function.caller)
        if any(map(_imports_a_subgraph, callers)):
            operators = "a node of the subgraph"
        elif function.is_handler and any(x.is_handler for x in callers):
            what += " a part of" * (not _is_named_after(function, [operators]))
        return 72 if finding.failure.stage == IMPORT else 62, f"{what} {operators}"
    if not function.caller and ALIASED in finding.identity.keys:
        return 100, "it gives each converter values, and a write in place needs shared memory"
    return 15, "the importer runs it"


def _in_dlight(finding: Finding, trace: Trace, function: Function) -> tuple[float, str]:
    if is_invalid_source(finding.failure) or finding.failure.place.startswith("target/"):
        return 40, "it schedules the kernel"
    is_last = function.place.file.endswith("/fallback.py")
    if is_last and finding.failure.is_host_access:
        return 100, "it is the last rule, and leaves a block to no thread"
    if not function.schedules:
        return 25, "dlight runs it on the kernel"
    if is_last:
        # It does little but bind loops, and is seldom the one at fault.
        return 40, "it schedules the kernel"
    # Rules are tried in turn, and may give up half way.
    if function.place.file in [each.place.file for each in trace.functions if each.schedules][-1:]:
        return 84, "it schedules the kernel"
    return 55, "it prepares the kernel for a schedule"


def _role(finding: Finding, config: Config, trace: Trace, function: Function) -> tuple[float, str]:
    """What the function had to do with the program."""
    place, failure = function.place, finding.failure
    present = list(dict.fromkeys(finding.trial.program.operators))
    named = [op for op in present if any(_is_named_after(x, [op]) for x in _chain(function))]
    operators = named[0] if named else present[0] if len(present) == 1 else "a call of the program"
    if finding.language.has_converters and not named and "/frontend/" not in place.file:
        operators = f"a call that {' or '.join(present)} is imported as"
    acting = function.passes & {*trace.changed, *trace.open_passes}
    if "/frontend/" in place.file:
        return _in_an_importer(finding, function, operators)
    if place.is_users:
        # Wrong before any pass, or still right after those that it is part of.
        idle = all(function.passes) and (failure.stage == IMPORT or acting <= set(trace.kept))
        return 35 if idle else 84, "the plugin runs it on this program"
    if place.file.endswith("/relay/op/op.py"):
        return 0, "it only hands a call to its operator's own lowering"
    if "/dlight/" in place.file:
        return _in_dlight(finding, trace, function)
    if "/topi/gpu/" in place.file and acting:
        return 92, f"it writes the GPU's own kernel for {operators}"
    if _LOWERING.search(place.file) and acting and _is_under_a_handler(function):
        elsewhere = config.passes or config.schedule or failure.stage == IMPORT
        weight = 30 if elsewhere else 48 if config.target != "llvm" else 68
        what = "it computes" if "/topi/" in place.file else "it lowers"
        return weight, f"{what if function.is_handler else 'it helps to lower'} {operators}"
    # A rule may look up an operator's constructor, which only hands over to C++.
    if "/op/" in place.file and acting and function.is_handler and "_ffi_api" not in function.words:
        return 90, f"{min(acting)} follows it for {operators}"
    if "/op/" in place.file:
        return 15 * _is_named_after(function, finding.trial.program.operators), "it makes the call"
    if acting and not _LOWERING.search(place.file):
        return 76, f"it is part of the pass {min(acting)}"
    return 0, "it runs"


def _header(function: Function) -> Place | None:
    module = re.fullmatch(r"python/tvm/topi/([\w/]+)\.py", function.place.file)
    if not module or function.words.isdisjoint(("cpp", "_cpp")):
        return None
    name = _HEADERS.get(module[1], module[1])
    return Place(f"include/tvm/topi/{name}.h", function.place.function)


def header_beneath(trace: Trace, place: Place) -> Place | None:
    """The C++ that a function of TOPI only hands over to."""
    function = _merged(trace).get(place)
    return _header(function) if function else None


def walks_the_model(trace: Trace, place: Place) -> bool:
    """Whether it is an importer's own loop, which only notices what a converter has returned."""
    function = _merged(trace).get(place)
    is_converting = function is None or _is_under_a_handler(function)
    return "/frontend/" in place.file and not is_converting


def weighed(
    finding: Finding,
    config: Config,
    failing: Trace,
    passing: Sequence[Trace],
    ignored: Sequence[str],
) -> Iterator[tuple[float, Place, str]]:
    functions, program = _merged(failing), finding.trial.program
    innocent: dict[Place, set[int]] = {}
    for place, function in (pair for trace in passing for pair in _merged(trace).items()):
        innocent.setdefault(place, set()).update(function.lines)
    sites = finding.language.grammar.sites(program, finding.trial.inputs[-1])
    needed = {word for site in sites for x in site.traits for word in re.split("[=/ ]", x)}
    needed &= {name for stated in finding.language.grammar.stated(program) for name in stated}
    roles = {place: _role(finding, config, failing, f) for place, f in functions.items()}
    busy = [f for place, f in functions.items() if roles[place][0] >= 60]
    names = [attribute.partition("=")[0] for attribute in ignored]
    unread = [name for name in names if not any(name in f.words for f in busy)]
    for place, function in functions.items():
        (weight, why), chain = roles[place], _chain(function)
        beneath = next((at for at, each in enumerate(reversed(chain)) if each.is_handler), 1)
        # A plugin's helpers are its own, and mostly hold its conditions.
        beneath *= not place.is_users
        # The more that it does itself, the more there is to get wrong.
        weight += min(len(function.lines), 12) / 2 - 5 * min(beneath, 3)
        weight += 6 * _is_named_after(function, program.operators)
        weight -= 35 * _is_named_after(function, fillers(finding))
        weight -= 40 * place.function.endswith("__getitem__")
        # One that only hands over to another, as a table of converters does.
        weight -= 14 * (function.dispatches and not _is_named_after(function, program.operators))
        # A neighbour on the CPU runs none of dlight, which says nothing of any one rule.
        comparable = passing and (place in innocent or "/dlight/" not in place.file)
        if own := sorted(function.lines - innocent.get(place, set())) if comparable else []:
            weight += 12 if place in innocent else 8
            span = f"{len(own)} lines from {own[0]} to {own[-1]} run"
            only = (span if own[1:] else f"line {own[0]} runs") if place in innocent else "it runs"
            why += f"; {only} in the failing case, and in no passing neighbour"
        should_read = function.is_handler and "/topi/" not in place.file and not place.is_users
        if unread and should_read and function.words.isdisjoint(unread):
            weight, why = weight + 14, f"{why}; it never reads {' or '.join(unread)}"
        elif read := sorted(needed & function.words):
            verb = "mentions" if read[0] in names else "handles"
            weight, why = weight + 5, f"{why}; it {verb} {read[0]}"
        if header := _header(function):
            yield weight + 3, header, why
            weight -= 12
        yield weight, place, why
