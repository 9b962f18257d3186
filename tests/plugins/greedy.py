"""A pass that allocates without end."""


def _greedy(_module):
    hoard = []
    while True:
        hoard.append(b"x" * (1 << 24))


PASSES = {"Greedy": lambda: _greedy}
