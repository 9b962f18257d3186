import pytest

from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.languages.kernel.support import FAULTS


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(FAULTS))) as started:
        yield started
