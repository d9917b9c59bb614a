"""envbuild as users install it, away from the checkout."""

import re
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from envbuild import Workspace
from tests.support.opence import build_channels
from tests.support.tools import REPOSITORY, require

pytestmark = pytest.mark.thorough


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_works_in_an_empty_directory(sandbox, form):
    def run(*command, **options):
        subprocess.run(list(map(str, command)), check=True, **{"cwd": sandbox.path} | options)

    source, venv, uv = sandbox.path / "source", sandbox.path / "venv", find_uv_bin()
    for folder in ("envbuild", "recipes"):
        shutil.copytree(
            REPOSITORY / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE", "channels.yaml", "targets.yaml"):
        shutil.copy(REPOSITORY / file, source)
    if form == "wheel":
        run(uv, "build", "-q", "--system-certs", "--python", sys.executable, source)
        (package,) = (source / "dist").glob("*.whl")
    else:
        git = [
            require("git"),
            "-C",
            source,
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.invalid",
        ]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            run(*git, *words)
        package = f"git+{source.as_uri()}"
    run(uv, "venv", "-q", "--python", sys.executable, venv)
    run(uv, "pip", "install", "-q", "--system-certs", "--python", venv, package)
    (installed,) = venv.glob("lib/*/site-packages/envbuild")
    assert files_in(source / "envbuild") - files_in(installed) == set()
    shutil.rmtree(source)
    build_channels(sandbox.served)
    for words in (["lock", "opence-1.2.2", "--target", "x86-p100"], ["create"]):
        run(
            venv / "bin/envbuild",
            *words,
            "--channels",
            sandbox.channels_file,
            cwd=sandbox.workspace,
            env=sandbox.env,
        )
    assert (sandbox.current("opence-1.2.2") / "activate.csh").exists()


def test_the_committed_locks_are_fresh_and_portable(tmp_path):
    recipes = Workspace(REPOSITORY, root=tmp_path, offline=True).recipes()
    statuses = {lock.path: lock.status for recipe in recipes for lock in recipe.locks}
    assert set(statuses.values()) == {"fresh"}
    for file in (REPOSITORY / "locks").glob("*/*/*"):
        assert not re.search(r"\w+://\w", file.read_text()), file
