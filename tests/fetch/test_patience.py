"""Busy servers, files that do not end, and interruptions."""

import signal
import subprocess
import time
from email.utils import formatdate

import pytest

from envbuild.errors import DownloadFailed
from envbuild.fetch.http import BUSY_SECONDS
from tests.support.waiting import eventually

ARCHIVE = "alpha-1.0-0.tar.bz2"


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    return sandbox


@pytest.mark.parametrize("path", ["linux-64/repodata", ARCHIVE])
@pytest.mark.parametrize(
    ("faults", "least"), [([(429, "10")], 10), ([(503, "10")] * 6, 60), ([429] * 12, 60)]
)
def test_a_busy_server_is_waited_for(box, workspace, pauses, path, faults, least):
    box.server.faults[path] = list(faults)
    workspace().create("demo", verify=False)
    assert least <= sum(pauses) <= BUSY_SECONDS


def test_retry_after_may_be_a_date(box, workspace, pauses):
    box.server.faults["linux-64/repodata"] = [(429, formatdate(time.time() + 110, usegmt=True))]
    workspace().lock("demo")
    assert 20 < sum(pauses) <= 110


@pytest.mark.parametrize(("fault", "most"), [((429, "3600"), 0), (429, BUSY_SECONDS)])
def test_the_wait_has_a_stated_limit(box, workspace, pauses, fault, most):
    box.server.faults["linux-64/repodata"] = [fault] * 99
    with pytest.raises(DownloadFailed, match="429") as caught:
        workspace().lock("demo")
    assert f"{BUSY_SECONDS} s" in caught.value.hint
    assert sum(pauses) <= most


def test_a_package_is_not_read_past_its_locked_size(box, workspace):
    box.server.faults[ARCHIVE] = ["endless"]
    with pytest.raises(DownloadFailed, match=r"larger than the \d+ bytes"):
        workspace().create("demo")
    assert not [path for path in (box.cache / "archives").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("path", "fault"), [("linux-64/repodata", "stall"), (ARCHIVE, "stall"), (ARCHIVE, (429, "100"))]
)
def test_sigterm_does_not_wait_for_a_download(box, path, fault):
    box.server.faults[path] = [fault] * 99
    env = box.env | {"ENVBUILD_TIMEOUT": "600"}
    with subprocess.Popen(box.command("create", "demo"), cwd=box.workspace, env=env) as process:
        try:
            eventually(lambda: len(box.server.faults[path]) < 99, "the request")
            process.send_signal(signal.SIGTERM)
            assert process.wait(45) == 130  # The server holds it for a minute or more.
        finally:
            process.kill()
