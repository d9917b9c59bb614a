import pytest

from envbuild import Workspace


@pytest.fixture
def workspace(sandbox):
    """Makes a new one for each command, which reads the recipes as they are then."""

    def make(**options):
        options = {"channels": sandbox.channels_file, "cache": sandbox.cache} | options
        return Workspace(sandbox.workspace, **options)

    return make
