import pytest

import envbuild
from tests.released.restore import restore


@pytest.fixture
def site(sandbox, monkeypatch):
    """The released workspace, with an empty cache and channels that hold nothing."""
    restore(sandbox)
    for name in ("ENVBUILD_ROOT", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    return sandbox


@pytest.fixture
def workspace(site):
    return envbuild.Workspace(site.workspace)
