import pytest

from oracles.sandbox.runner import Installation, Runner


@pytest.fixture(scope="session")
def runner():
    """The installed TVM, in its sandbox."""
    with Runner(Installation()) as started:
        yield started
