"""Whatever conda and pip can install, envbuild installs alike, publishes, and guards."""

import ctypes.util
import os
import shlex
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import yaml

from envbuild.prefix import Prefix
from envbuild.util import host
from tests.conformance.peers import differences, install_with_peers
from tests.support.tools import missing

STACKS = yaml.safe_load(Path(__file__).with_name("stacks.yaml").read_text())
POPULAR = yaml.safe_load(Path(__file__).with_name("popular.yaml").read_text())

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(host.arch() != "x86_64", reason="these are x86 packages"),
]


@pytest.fixture
def forge(sandbox, tmp_path_factory):
    """The real conda-forge and PyPI. ENVBUILD_CACHE_DIR, if set, saves downloads between runs."""
    sandbox.channels_file.write_text("channels: {conda-forge: {}}\n")
    shared = tmp_path_factory.getbasetemp()
    sandbox.env["ENVBUILD_CACHE_DIR"] = os.environ.get("ENVBUILD_CACHE_DIR", str(shared / "cache"))
    sandbox.env["MAMBA_ROOT_PREFIX"] = str(shared / "mamba")
    network = ("_PROXY", "_CERT", "_CA_BUNDLE")
    sandbox.env |= {name: v for name, v in os.environ.items() if name.upper().endswith(network)}
    yield sandbox
    for folder in (sandbox.workspace / "envs", sandbox.path / "peers"):
        shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_is_published_equals_its_peers_and_fails_once_broken(forge, name):
    stack = STACKS[name]
    for library in stack.get("system", ()):
        if not ctypes.util.find_library(library):
            missing(f"the system's lib{library}")
    recipe = {key: stack[key] for key in ("python", "dependencies", "pip") if key in stack}
    forge.recipe(channels=["conda-forge"], checks={"imports": stack.get("imports", [])}, **recipe)
    results = forge.json("create", "demo", "--no-pyc")["results"]
    # Some real packages ship a script whose `#!` names their build machine, under conda too.
    assert [r for r in results if r["status"] == "warning" and r["check"] != "paths"] == []
    unlike = differences_from_peers(forge)  # Before the command leaves any cache in the prefix.
    done = run_command(forge, stack["run"])
    assert done.returncode == 0, done.stdout + done.stderr

    (library,) = {path.resolve() for path in forge.current().glob(stack["needs"])}
    library.unlink()  # It may be a hard link to the cache, and is never written through.
    # Unlike a gap, garbage cannot be made good by this host's own copy.
    library.write_bytes(b"damaged\n" * 200)
    assert run_command(forge, stack["run"]).returncode != 0
    library.unlink()
    results = forge.json("verify", "demo", "--static", code=1)["results"]
    failed = {result["check"] for result in results if result["status"] == "failed"}
    assert failed == ({"files"} if stack.get("opened") else {"files", "libraries"})
    assert unlike == {}


@pytest.mark.parametrize("name", POPULAR)
def test_a_popular_package_is_published_on_default_settings_with_no_alarm(forge, name):
    forge.recipe(channels=["conda-forge"], pip=[name])
    created = forge.json("create", "demo")["results"]
    assert any((result["check"], result["status"]) == ("imports", "passed") for result in created)
    # The static checks alone are what another host would conclude.
    for results in (created, forge.json("verify", "demo", "--static")["results"]):
        assert [result for result in results if result["status"] == "warning"] == []
    done = run_command(forge, shlex.join(["python", "-c", POPULAR[name]]))
    assert done.returncode == 0, done.stdout + done.stderr


def run_command(forge, command):
    return subprocess.run(
        forge.command("run", forge.current(), "--", "bash", "-c", command),
        cwd=tempfile.mkdtemp(dir=forge.path),
        env=forge.env | {"PYTHONDONTWRITEBYTECODE": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
    )


def differences_from_peers(forge):
    prefix = Prefix(forge.current())
    lock, record = prefix.stored_lock.lock, prefix.record
    # A path of the same length, because binaries hold it padded.
    theirs = Path(str(forge.path / "peers/p").ljust(len(str(prefix.path)), "p"))
    theirs.parent.mkdir()
    install_with_peers(lock, theirs, forge.env)
    built = {name for name, package in lock.pip.items() if package.needs_build}
    made_here = {path for path, (owner, _) in record.pip_files.items() if owner in built}
    # Which of two unrelated packages wins a file depends on the order of the install.
    claims = Counter(path for entry in Prefix(theirs).conda_records() for path in entry["files"])
    clashes = {path for path, count in claims.items() if count > 1}
    may_differ = made_here | record.post_link_changes.keys() | clashes
    return differences(prefix.path, theirs, may_differ=may_differ)
