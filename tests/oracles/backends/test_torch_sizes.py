"""The second size of a dynamic model is one that its export admits."""

import io

import pytest

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("width", "dim", "expected"),
    [
        (3, lambda dim: dim("rows"), [9]),
        (3, lambda dim: dim("rows", max=8), [7]),
        (3, lambda dim: 2 * dim("rows", max=50), [10]),
        (12, lambda dim: dim.AUTO, [16]),
        (3, lambda dim: 4 * dim("rows", min=2, max=3), [12]),
    ],
)
def test_other_sizes(width, dim, expected, saved):
    import torch

    from oracles.backends.checking.torch_sizes import other_sizes

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            return x.reshape(-1, width) + self.calls.add_(1)

    sizes = ({0: dim(torch.export.Dim)},)
    program = torch.export.export(Net(), (torch.ones(8, 3),), dynamic_shapes=sizes)
    if saved:
        torch.export.save(program, archive := io.BytesIO())
        program = torch.export.load(archive)
    holder = program.graph.find_nodes(op="placeholder")[-1]
    found = other_sizes(program, [holder], {str(holder.meta["val"].shape[0]): 8})
    assert list(found.values()) == expected
    assert program.state_dict["calls"] == 0
