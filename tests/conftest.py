import os
from importlib.util import find_spec

import pytest

from fuzzer.builds import environments
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not find_spec("torch"):
        stop = pytest.fail if os.environ.get("FUZZER_REQUIRE_ALL") else pytest.skip
        stop("PyTorch is not installed")


@pytest.fixture(scope="session")
def shared_runners():
    return []


@pytest.fixture(scope="module", autouse=True)
def undamaged_heaps(shared_runners):
    """Tests run miscompiled code, whose overrun can kill its process in a much later call."""
    for shared in shared_runners:
        shared.recycle()


@pytest.fixture(scope="session")
def runner(shared_runners):
    """The installed TVM, in its sandbox."""
    with Runner(Installation()) as started:
        shared_runners.append(started)
        yield started


@pytest.fixture(scope="session")
def python_019():
    """The interpreter of the 0.19 environment, which is added to the user's cache if need be."""
    environment = environments.named("0.19")
    environment.add(print)
    return environment.python


@pytest.fixture(scope="session")
def relay_runner(python_019, shared_runners):
    """TVM 0.19, which has Relay, Relax and te, in its sandbox."""
    with Runner(Installation(python_019, isolated=True)) as started:
        shared_runners.append(started)
        yield started


@pytest.fixture
def other_python():
    """Another version of Python, with this project's dependencies and the same TVM and Dask."""
    return os.environ.get("FUZZER_OTHER_PYTHON") or pytest.skip("FUZZER_OTHER_PYTHON is not set")
