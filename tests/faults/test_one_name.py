"""Two packages under one name: what is published must be what the lock says, and whole."""

import subprocess

import pytest
from packaging.version import Version

from envbuild.util.pep517_runner import version_parts
from tests.install.test_finish import UNZIPPING_PIP
from tests.support.channel import site_packages, source_tree


@pytest.fixture
def box(sandbox):
    sandbox.channel.add_python()
    return sandbox


def finish_on_a_node(box):
    """Create the recipe for a target that this host cannot run, and run its finish.sh."""
    box.channel.add("pip", files={f"{site_packages()}/pip.py": UNZIPPING_PIP})
    box.targets(future={"arch": "x86_64", "glibc": "2.99"})
    box.run("create", "demo", "--target", "future", "--foreign")
    script = box.current() / ".envbuild/finish.sh"
    return subprocess.run(["sh", script], env=box.env, capture_output=True, text=True)


def misstated_tree(name, version):
    """A project that calls itself alpha 1.0, and whose build gives another release."""
    return source_tree(name, version) | {"PKG-INFO": source_tree("alpha", "1.0")["PKG-INFO"]}


@pytest.mark.parametrize(
    ("name", "version", "words"),
    [
        ("alpha", "0.0.0", "version 0.0.0"),
        ("alpha", "1.0+cpu", "version 1.0+cpu"),
        ("other", "1.0", "the project other"),
    ],
)
def test_a_build_of_another_release_is_refused_and_so_is_its_cached_wheel(
    box, name, version, words
):
    box.index.add_sdist("alpha", tree=misstated_tree(name, version))
    box.recipe(pip=["alpha"])
    for is_cached in (False, True):
        said = box.run("create", "demo", "-v", code=5).stderr
        assert f"the lock has alpha 1.0, and its build gave {words}" in said
        assert ("was built before" in said) == is_cached
    assert not list(box.workspace.glob("envs/demo/*/current"))


@pytest.mark.parametrize(("version", "status"), [("0.0.0", 1), ("1.0.0", 0)])
def test_a_node_installs_only_the_locked_release(box, version, status):
    box.index.add_sdist("alpha", tree=misstated_tree("alpha", version))
    box.recipe(python="3.11", pip=["alpha"])
    done = finish_on_a_node(box)
    assert (done.returncode, "its build gave version" in done.stderr) == (status, bool(status))
    assert (box.current() / site_packages() / "alpha.py").exists() == (not status)


@pytest.mark.parametrize(("version", "code"), [("1.0+cpu", 0), ("0.0.0", 5)])
def test_an_sdist_that_is_named_by_url_may_add_a_local_version(box, version, code):
    file = box.index.add_sdist("alpha", tree=misstated_tree("alpha", version))
    box.recipe(pip=[f"alpha @ {box.server.url}/pypi/files/{file.name}"])
    assert f"its build gave version {version}" in box.run("create", "demo", code=code).stderr


def test_a_checkout_that_builds_another_version_is_a_warning(box):
    repository = box.path / "repository"
    repository.mkdir()
    tree = source_tree("alpha", "0.0.0")
    tree["pyproject.toml"] += '[project]\nname = "alpha"\nversion = "1.0"\n'
    del tree["PKG-INFO"]
    for name, text in tree.items():
        (repository / name).write_text(text)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
    subprocess.run(commit, shell=True, cwd=repository, check=True)
    box.recipe(pip=[f"alpha @ git+{repository.as_uri()}"])
    warnings = box.json("create", "demo")["warnings"]
    assert "the lock has alpha 1.0, and its build gave version 0.0.0" in warnings


def test_versions_are_equal_as_for_packaging():
    spellings = """1 1.0 v1.0.0 0!1.0 1!1.0 1.00 10 1.10 1.01 1.0.1 1.1 0 0.0.0 1.0a 1a0 1.0-alpha.1
        1.0A1 1.0b1 1.0c1 1.0rc1 1.0.post1 1.0-1 1.0rev1 1.0.dev0 1.0dev 1.0a1.dev2 1.0.post0.dev0
        1.0+a.1 1.0+A_01 1.0+a.1.0 1.0+cu118 1.0+g01 1.0+g1"""
    for one in spellings.split():
        for other in spellings.split():
            is_equal = version_parts(one) == version_parts(other)
            assert is_equal == (Version(one) == Version(other)), (one, other)
