import pytest

from envbuild import Workspace


@pytest.fixture
def workspace(sandbox):
    """Makes the sandbox's workspace in this process, which is faster than a command."""

    def make(**options):
        usual = {"channels": sandbox.channels_file, "cache": sandbox.cache}
        return Workspace(sandbox.workspace, **usual | options)

    return make
