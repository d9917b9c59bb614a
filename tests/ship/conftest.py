import pytest

from tests.ship.cluster import Cluster


@pytest.fixture(scope="module")
def running_cluster():
    cluster = Cluster()
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(running_cluster, sandbox):
    sandbox.env |= running_cluster.env
    return running_cluster
