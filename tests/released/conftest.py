import pytest

import envbuild
from tests.released.restore import restore


@pytest.fixture
def release():
    """The name of the stored workspace. A test module may choose another."""
    return "site"


@pytest.fixture
def site(sandbox, monkeypatch, release):
    """The released workspace, with an empty cache and channels that hold nothing."""
    restore(sandbox, release)
    for name in ("ENVBUILD_ROOT", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    return sandbox


@pytest.fixture
def workspace(site):
    return envbuild.Workspace(site.workspace)
