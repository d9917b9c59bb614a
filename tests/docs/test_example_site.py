"""The guide to running a site, followed on the example site with conda-forge and the real Lmod."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from envbuild import Workspace
from tests.docs.pages import DOCS, fenced_blocks
from tests.publish.site import Site
from tests.support.tools import REPOSITORY, TOOLS, missing, require

EXAMPLE = REPOSITORY / "examples/site"
# Made up, and for the package that only the update brings.
ADVISORY = {
    "id": "TEST-0001",
    "modified": "2025-01-01T00:00:00Z",
    "affected": [
        {
            "package": {"ecosystem": "PyPI", "name": "tqdm"},
            "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "99"}]}],
        }
    ],
}


def test_the_example_has_fresh_portable_locks():
    recipes = [recipe for recipe in Workspace(EXAMPLE).recipes() if recipe.locks]
    assert {recipe.name for recipe in recipes} == {p.stem for p in EXAMPLE.glob("recipes/*")}
    assert {lock.status for recipe in recipes for lock in recipe.locks} == {"fresh"}
    assert not [p for p in EXAMPLE.glob("locks/*/*/conda-lock.yml") if "://" in p.read_text()]


@pytest.mark.slow
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="uses linux-64 packages")
def test_the_guide_takes_the_example_from_lock_to_retirement(sandbox):
    lmod = TOOLS / "lmod/lmod/lmod/libexec/lmod"
    if not lmod.exists():
        missing("Lmod")
    shutil.copytree(EXAMPLE, sandbox.workspace, dirs_exist_ok=True)
    (sandbox.home / "osv").mkdir()
    (sandbox.home / "osv/TEST-0001.json").write_text(json.dumps(ADVISORY))
    sandbox.set_channels(**{"conda-forge": {}})
    sandbox.env |= {k: text for k, text in os.environ.items() if k.lower().endswith("_proxy")}
    envbuild = shlex.join([sys.executable, "-m", "envbuild"])
    setup = [
        # Compiling each Python's bytecode would take most of the time.
        'envbuild() { [ "$1" != sync ] || set -- "$@" --no-pyc',
        f'  {envbuild} "$@" --channels {shlex.quote(str(sandbox.channels_file))}; }}',
        f'module() {{ eval "$({shlex.quote(str(lmod))} bash "$@")"; }}',
        f'git() {{ {require("git")} -c user.name=admin -c user.email=admin@localhost "$@"; }}',
    ]
    page = (DOCS / "how-to/run-a-site-from-git.md").read_text()
    done = subprocess.run(
        ["bash", "-ec", "\n".join(setup + fenced_blocks(page, "sh"))],
        cwd=sandbox.workspace,
        env=sandbox.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    for shown in fenced_blocks(page, "text"):
        assert " ".join(shown.split()) in " ".join(done.stdout.split())

    assert "TEST-0001" in done.stdout
    assert "Some stacks need an update" in done.stdout
    index = (sandbox.home / "public/software/index.html").read_text()
    assert ("numerics/2" in index, "python/3.11" in index) == (True, False)

    site = Site(sandbox)
    changes = [(line["action"], line["module"]) for line in site.log()]
    assert [action for action, _ in changes[:6]] == ["publish"] * 6
    assert changes[6:] == [
        *[("stage", "numerics/2")] * 2,
        *[("publish", "numerics/2")] * 2,
        ("modules", "python/3.11"),
        ("retire", "python/3.11"),
    ]
    assert len({line["commit"] for line in site.log()}) == 3
    for target in ("cpu-nodes", "gpu-nodes"):
        numerics, _ = site.load("lmod", "numerics", f"modules/{target}")
        assert list(numerics.glob("conda-meta/tqdm-*"))
    assert site.load("lmod", "python/3.11", "modules/cpu-nodes")[0] is None
    assert site.load("lmod", "data-tools", "modules/gpu-nodes")[0] is None
    holders = json.loads(sandbox.run("list", "--package", "requests", "--json").stdout)
    assert [each["module"] for each in holders["published"]] == ["python/3.12"] * 2
