import pytest

from tests.publish.site import Site


@pytest.fixture
def site(sandbox):
    return Site(sandbox)
