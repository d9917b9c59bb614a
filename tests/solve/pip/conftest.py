import pytest


@pytest.fixture
def box(sandbox):
    for subdir in ("linux-64", "linux-ppc64le"):
        sandbox.channel.add_python(subdir=subdir)
    return sandbox
