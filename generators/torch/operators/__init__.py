"""The ATen operators, a file for each family. What is valid comes from PyTorch's documentation."""

from generators.torch.operators import (  # noqa: F401
    arithmetic,
    control,
    creation,
    indexing,
    networks,
    products,
    reductions,
    shaping,
    unary,
    windows,
)
from generators.torch.rule import RULES

__all__ = ["RULES"]
