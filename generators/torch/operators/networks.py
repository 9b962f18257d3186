"""Normalisation, attention, recurrent layers and losses."""

from __future__ import annotations

import math

import numpy as np

from generators.core.tensors import Domain, Shape
from generators.torch.call import Call
from generators.torch.rule import WIDE, rule

_EPSILONS = (1e-5, 1e-3, 0.5)
_FLAG = (True, False)
_AFFINE = ("weight", "bias")
# Of recurrent layers. A weight has this many rows for each hidden unit.
_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1}
_SMALL = Domain(-1, 1)


def _affine(c: Call, shape: Shape, dtype: str) -> None:
    for slot in ("weight", "bias"):
        if c.chance(0.65):
            c.weight(slot, shape, dtype)


def _statistics(c: Call, shape: Shape, dtype: str) -> None:
    c.weight("running_mean", shape, dtype)
    c.weight("running_var", shape, dtype, Domain(0.1, 4))


@rule("layer_norm native_layer_norm", WIDE, "input normalized_shape", nones=_AFFINE)
def _layer_norm(c: Call) -> None:
    x = c.main("input", ranks=(1, 4), empty=False)
    c.set(normalized_shape=(shape := x.shape[c.integer(0, x.rank - 1) :]))
    _affine(c, shape, x.dtype)
    c.results = 3 if c.op.startswith("native") else 1
    c.may(1 if c.results > 1 else 0.5, eps=_EPSILONS)


@rule("rms_norm", WIDE, "input normalized_shape")
def _rms_norm(c: Call) -> None:
    x = c.main("input", ranks=(1, 4), empty=False)
    c.set(normalized_shape=x.shape[-1:], eps=c.choice(_EPSILONS))
    if c.chance(0.5):
        c.weight("weight", x.shape[-1:], x.dtype)


@rule("group_norm native_group_norm", WIDE, "input", nones=_AFFINE)
def _group_norm(c: Call) -> None:
    x = c.main("input", ranks=(2, 4), least=2, fresh=True)
    batch, channels = x.shape[:2]
    groups = c.choice([n for n in range(1, channels + 1) if channels % n == 0])
    _affine(c, (channels,), x.dtype)
    if c.op == "group_norm":
        c.set(num_groups=groups)
        c.may(eps=_EPSILONS)
    else:
        c.set(N=batch, C=channels, HxW=math.prod(x.shape[2:]), group=groups)
        c.set(eps=c.choice(_EPSILONS))
        c.results = 3


@rule("batch_norm instance_norm", WIDE, "input", nones=(*_AFFINE, "running_mean", "running_var"))
def _batch_norm(c: Call) -> None:
    x = c.main("input", ranks=(2 if c.op == "batch_norm" else 3, 5), least=2)
    _affine(c, x.shape[1:2], x.dtype)
    # Running statistics that are updated would make each run depend on the one before.
    if not (own := c.chance(0.4)):
        _statistics(c, x.shape[1:2], x.dtype)
    c.set(**{"training" if c.op == "batch_norm" else "use_input_stats": own})
    c.set(momentum=c.choice((0.1, 0.5)), eps=c.choice(_EPSILONS), cudnn_enabled=False)


@rule("scaled_dot_product_attention", WIDE, "query key value")
def _attention(c: Call) -> None:
    query = c.main("query", ranks=(4 if c.everyday else 2, 4), empty=False)
    *batch, rows, width = query.shape
    keys = c.integer(1, 4)
    if len(batch) == 2 and batch[1] % 2 == 0 and c.chance(0.3):
        batch[1] //= 2
        c.set(enable_gqa=True)
    c.operand("key", (*batch, keys, width), query.dtype)
    c.operand("value", (*batch, keys, c.choice((width, width, 2))), query.dtype)
    shape = (*c.broadcast_to(query.shape[:-2]), rows, keys)
    if c.chance(0.2):
        c.operand("attn_mask", shape, query.dtype, Domain(-4, 4))
    elif c.chance(0.25):
        # Each query sees some key.
        c.exactly("attn_mask", (c.rng().random(shape) < 0.6) | (np.arange(keys) == 0), "bool")
    else:
        c.may(is_causal=_FLAG)
    c.may(0.3, scale=(1.0, 0.25))


@rule("lstm", WIDE, "input hx params", lists=("hx", "params"))
@rule("gru rnn_tanh", WIDE, "input hx params", lists=("params",))
def _recurrent(c: Call) -> None:
    shape = (c.integer(1 + c.everyday, 3), c.integer(1 + c.everyday, 2), c.integer(1, 3))
    x = c.main("input", shape=shape, domain=_SMALL)
    layers, directions, hidden = 1 + c.chance(0.15), c.integer(1, 2), c.integer(1, 3)
    biases, batch_first = c.chance(0.6), c.chance(0.5)
    rows = hidden * _GATES[c.op]
    c.results = 3 if c.op == "lstm" else 2
    for _ in range(c.results - 1):
        c.operand("hx", (layers * directions, x.shape[not batch_first], hidden), x.dtype, _SMALL)
    for width in [x.shape[2]] * directions + [hidden * directions] * directions * (layers - 1):
        for dims in [(rows, width), (rows, hidden), *[(rows,)] * 2 * biases]:
            c.weight("params", dims, x.dtype, _SMALL)
    c.set(has_biases=biases, num_layers=layers, dropout=0.0, train=False)
    c.set(bidirectional=directions == 2, batch_first=batch_first)


@rule("cross_entropy_loss", WIDE, "self target")
def _cross_entropy(c: Call) -> None:
    x = c.main(ranks=(1, 4), empty=False)
    classes = x.shape[x.rank > 1]
    if c.chance(0.15):
        c.operand("target", x.shape, x.dtype, Domain(0, 1))
    else:
        shape = x.shape[:1] + x.shape[2:] if x.rank > 1 else ()
        c.operand("target", shape, "int64", Domain(0, classes - 1))
        c.may(0.3, ignore_index=(-100, 0, 1))
    if c.chance(0.3):
        c.weight("weight", (classes,), x.dtype, Domain(0.5, 2))
    # None, the mean and the sum.
    c.may(0.7, reduction=(0, 1, 2))
    c.may(0.2, label_smoothing=(0.0, 0.25))


@rule("mse_loss l1_loss", WIDE, "self target")
def _distance(c: Call) -> None:
    x = c.main(empty=False)
    c.operand("target", x.shape, x.dtype)
    c.may(0.7, reduction=(0, 1, 2))
