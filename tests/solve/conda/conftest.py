import pytest

import envbuild


class Listener(envbuild.Reporter):
    def __init__(self):
        self.notices, self.warnings = [], []

    def notice(self, text):
        self.notices.append(text)

    def warning(self, text):
        self.warnings.append(text)


@pytest.fixture
def heard():
    return Listener()


@pytest.fixture
def workspace(sandbox, heard):
    places = {"root": sandbox.workspace / "envs", "cache": sandbox.cache}
    return envbuild.Workspace(
        sandbox.workspace, channels=sandbox.channels_file, reporter=heard, **places
    )
