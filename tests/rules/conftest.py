import pytest

import envbuild


class Listener(envbuild.Reporter):
    def __init__(self):
        self.warnings = []

    def warning(self, text):
        self.warnings.append(text)


@pytest.fixture
def heard():
    return Listener()


@pytest.fixture
def open_workspace(sandbox):
    def opened(reporter=None):
        places = {"root": sandbox.workspace / "envs", "cache": sandbox.cache}
        return envbuild.Workspace(
            sandbox.workspace, channels=sandbox.channels_file, reporter=reporter, **places
        )

    return opened


@pytest.fixture
def workspace(open_workspace, heard):
    return open_workspace(heard)
