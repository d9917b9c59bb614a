import os
import signal

import pytest
from hypothesis import settings

from tests.support.cluster import Cluster
from tests.support.sandbox import Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a server or a job."""
    return len(os.sched_getaffinity(0)) + 1


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between tries of a download. In the test's own process, they take no time."""
    taken = []
    monkeypatch.setattr("envbuild.fetch.http.sleep", taken.append)
    return taken


@pytest.fixture
def sandbox(tmp_path):
    box = Sandbox(tmp_path)
    yield box
    box.server.stop()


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
