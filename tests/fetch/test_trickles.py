"""A download that trickles is ended, and one that is only slow is left alone."""

import random
import subprocess

import pytest

from envbuild.errors import DownloadFailed
from envbuild.fetch import pace
from tests.support.server import Drip
from tests.support.tools import require

pytestmark = pytest.mark.thorough

ARCHIVE = "alpha-1.0-0.tar.bz2"
TRICKLE = Drip(1, 0.05)


@pytest.fixture
def box(sandbox, monkeypatch):
    monkeypatch.setattr(pace, "WINDOW_SECONDS", 0.5)
    monkeypatch.setenv("ENVBUILD_TIMEOUT", "600")
    sandbox.channel.add("alpha", files={"noise": random.Random(0).randbytes(30_000)})
    sandbox.channel.add_python()
    sandbox.recipe(dependencies=["alpha"])
    return sandbox


@pytest.mark.parametrize("path", ["linux-64/repodata", ARCHIVE])
@pytest.mark.parametrize("fault", [TRICKLE, TRICKLE._replace(headers=True)])
def test_a_trickle_is_an_error_that_names_the_file(box, workspace, path, fault):
    box.server.faults[path] = [fault] * 9
    with pytest.raises(DownloadFailed, match=f"{path}.*too slow"):
        workspace().create("demo")
    assert len(box.server.faults[path]) == 8


def test_resuming_for_a_byte_at_a_time_is_a_trickle(box, workspace):
    box.server.faults[ARCHIVE] = ["crumb"] * 999
    with pytest.raises(DownloadFailed, match=f"{ARCHIVE}.*too slow"):
        workspace().create("demo")


def test_a_slow_download_may_outlast_the_window(box, workspace):
    box.server.faults[ARCHIVE] = [Drip(300, 0.02)]
    assert workspace().create("demo").status == "created"


def test_one_long_silence_is_no_trickle(box, workspace):
    box.server.faults["linux-64/repodata"] = [Drip(400, 0.8, headers=True)]
    assert workspace().lock("demo")[0].status == "written"


def test_a_python_index_that_trickles_is_an_error(box, workspace):
    require("ss")
    box.index.add("beta")
    box.recipe(pip=["beta"])
    box.server.faults["simple/beta"] = [Drip(1, 0.25, headers=True)] * 9
    with pytest.raises(DownloadFailed, match=f"{box.server.url.partition('//')[2]} is too slow"):
        workspace().lock("demo")


def test_a_git_server_that_trickles_is_an_error(box, workspace):
    git = [require("git"), "-C", box.served]
    subprocess.run([*git, "init", "--quiet", "--bare", "beta.git"], check=True)
    (box.served / "beta.git/info/refs").write_text(f"{'0' * 40}\trefs/heads/main\n" * 999)
    box.server.faults["beta.git"] = [TRICKLE] * 99
    box.recipe(pip=[f"beta @ git+{box.server.url}/beta.git"])
    with pytest.raises(DownloadFailed, match="too slow"):
        workspace().lock("demo")
