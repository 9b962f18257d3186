"""The planted faults, and the plugin file that plants some of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

SELECTION = "planted.txt"
_PLUGIN = """\
import pathlib
import sys

sys.path.append({root!r})
from benchmarks.detection.plugin import plant

PASSES = plant(pathlib.Path(__file__).with_name({selection!r}))
"""


@dataclass(frozen=True)
class Fault:
    # The operator whose lowering has it, the pass, or the target whose source it spoils.
    site: str
    needs: str


# Each has a function of its name in `plugin/`, which says what the mistake is.
FAULTS = {
    "padding_ends_swapped": Fault("nn.conv2d", "uneven padding"),
    "ceil_mode_counts_padding": Fault("nn.avg_pool2d", "ceil_mode, padding that does not count"),
    "wrap_clips": Fault("take", "mode wrap, an index out of range"),
    "logical_shift": Fault("right_shift", "int16, a negative value"),
    "single_precision": Fault("log", "float64"),
    "narrow_accumulator": Fault("matmul", "integers, a wider out_dtype, large sums"),
    "inverse_permutation": Fault("permute_dims", "rank 5, axes that are not their own inverse"),
    "remainder_dropped": Fault("sum", "a last axis over 64, not a multiple of 16"),
    "last_of_a_tie": Fault("argmin", "a tie"),
    "empty_operand_ends_copy": Fault("concat", "an empty operand before another"),
    "unshifted_exponent": Fault("nn.log_softmax", "large values"),
    "repeats_overrun": Fault("tile", "more repeats than axes (crash)"),
    "negative_axis_unsorted": Fault("expand_dims", "two axes, one negative (internal error)"),
    "division_rounds_down": Fault("divide", "level 4, integers of unlike signs"),
    "pad_value_lost": Fault("nn.pad", "a GPU target, a pad_value"),
    "barrier_dropped": Fault("cuda", "CUDA, threads that share memory"),
    "symbol_counts_as_one": Fault("ExpandMean", "1 call, a symbolic dim"),
    "neutral_operand_broadcasts": Fault("DropNeutral", "1 call, a constant (ill-formed IR)"),
    "constants_swap_for_ever": Fault("ConstantsLast", "1 call, two constants (hang)"),
    "permutations_misordered": Fault("MergePermutations", "2 calls, rank 3"),
    "narrowing_cast_skipped": Fault("MergeCasts", "2 calls, a cast that loses something"),
    "zeros_become_padding": Fault("FoldPad", "2 calls, negative values"),
    "negative_scale_hoisted": Fault("HoistScale", "2 calls, a negative constant"),
    "broadcast_summed_once": Fault("SplitSum", "2 calls, a broadcast"),
    "attributes_not_compared": Fault("ShareCalls", "2 calls, a shared operand"),
    "variable_leaves_block": Fault("ShareAcrossBlocks", "2 calls, two blocks (ill-formed IR)"),
    "integer_quotients_joined": Fault("JoinQuotients", "3 calls, a shared operand, integers"),
    "unlike_permutations_sunk": Fault("SinkPermutations", "3 calls, equal dims"),
    "inner_axes_not_compared": Fault("RecogniseVariance", "4 calls, a shared operand"),
    "unrolled_tail_lost": Fault("UnrollByFour", "a kernel's loop over 16, not a multiple of 4"),
}


def select(folder: Path, names: Iterable[str]) -> None:
    """Switch these faults on, and the others off, in every process that has loaded the plugin."""
    (folder / SELECTION).write_text("".join(f"{name}\n" for name in names))


def write_plugin(folder: Path, names: Iterable[str]) -> Path:
    select(folder, names)
    path = folder / "planted.py"
    path.write_text(_PLUGIN.format(root=str(Path(__file__).parents[2]), selection=SELECTION))
    return path
