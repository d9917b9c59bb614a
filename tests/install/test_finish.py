"""The script that finishes a foreign install."""

import stat
import subprocess
from pathlib import Path

import pytest

from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.checks import run_checks
from tests.support.channel import script, site_packages

UNZIPPING_PIP = f"""
import sys, zipfile
zipfile.ZipFile(sys.argv[-1]).extractall(sys.argv[-2] + "/{site_packages()}")
"""


def create(sandbox, install=None):
    sandbox.targets(future={"arch": "x86_64", "glibc": "2.99", "install": install or {}})
    return sandbox.json("create", "demo", "--target", "future", "--foreign")


def finish(sandbox, **options):
    script = sandbox.current() / ".envbuild/finish.sh"
    return subprocess.run(["sh", script], env=sandbox.env, **options).returncode


def add_script(sandbox, name, text, depends=()):
    sandbox.channel.add(name, depends=depends, files={f"bin/.{name}-post-link.sh": text})


def test_a_finished_build_stays_published(sandbox):
    sandbox.channel.add_python()
    sandbox.channel.add("pip", files={f"{site_packages()}/pip.py": UNZIPPING_PIP})
    sandbox.index.add_sdist("alpha")
    sandbox.recipe(python="3.11", pip=["alpha"])
    create(sandbox)
    (waiting,) = (
        r for r in sandbox.json("verify", "demo", "--static")["results"] if r["status"] != "passed"
    )
    assert (waiting["status"], "build alpha" in waiting["message"]) == ("skipped", True)
    assert finish(sandbox) == finish(sandbox) == 0
    again = create(sandbox)
    assert (again["status"], again["skipped"]) == ("unchanged", [])
    sandbox.run("run", "demo", "--", "python", "-c", "import alpha")


def test_a_rerun_resumes_at_the_step_that_failed(sandbox):
    add_script(sandbox, "early", 'echo ran >> "$PREFIX/log"')
    add_script(sandbox, "late", 'test -e "$HOME/ready"', ["early"])
    sandbox.recipe(dependencies=["late"])
    create(sandbox)
    assert finish(sandbox) == 1
    (sandbox.home / "ready").touch()
    assert finish(sandbox) == 0
    assert (sandbox.current() / "log").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("install", "modes"),
    [({}, {0o644, 0o755}), ({"umask": "027", "read_only": True}, {0o440, 0o550})],
)
@pytest.mark.parametrize("status", [0, 1])
def test_the_targets_modes_hold_afterwards(sandbox, install, modes, status):
    # Root could write anyway, so the script looks at the mode itself.
    text = f"[[ $(stat -c %A .) = drw* ]] && mkdir -m 777 made && : > made/file && exit {status}"
    add_script(sandbox, "alpha", text)
    sandbox.recipe(dependencies=["alpha"])
    create(sandbox, install)
    assert finish(sandbox, umask=0o077) == status
    prefix = sandbox.current()
    assert (prefix / "made/file").exists()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (prefix, *prefix.rglob("*"))} == modes


def test_only_a_step_may_disable_a_program(sandbox):
    sandbox.channel.add("tools", files={"bin/one": script("true"), "bin/two": script("true")})
    add_script(sandbox, "alpha", "chmod -x bin/one", ["tools"])
    sandbox.recipe(dependencies=["alpha"])
    create(sandbox)
    assert finish(sandbox) == 0
    assert create(sandbox)["status"] == "unchanged"
    (sandbox.current() / "bin/two").chmod(0o644)
    results = sandbox.json("verify", "demo", code=1)["results"]
    assert [result["path"] for result in results if result["status"] == "failed"] == ["bin/two"]
    assert create(sandbox)["status"] == "staged"


def test_a_failure_before_finishing_points_to_the_script(sandbox):
    add_script(sandbox, "alpha", ": > made")
    sandbox.recipe(dependencies=["alpha"], checks={"commands": ['test -e "$CONDA_PREFIX/made"']})
    prefix = Prefix(Path(create(sandbox)["prefix"]))

    def as_on_the_target():
        return run_checks(prefix, Reporter(), static=False)

    (failed,) = as_on_the_target()
    assert (failed.status, failed.remedy.endswith("finish.sh")) == ("failed", True)
    assert finish(sandbox) == 0
    assert [result.status for result in as_on_the_target()] == ["passed"]
