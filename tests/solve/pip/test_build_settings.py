"""Build settings decide that a package is built, and must name one that can be."""

from dataclasses import replace

import pytest

from envbuild.lock.stored import StoredLock
from envbuild.model.build import BuildSettings
from tests.support.channel import site_packages, source_tree

pytestmark = pytest.mark.thorough

WITH_MPI = {"alpha": {"env": {"WITH_MPI": "1"}}}


@pytest.fixture
def both(box):
    box.index.add("alpha")
    box.index.add_sdist("alpha")
    box.index.add("app", requires=["alpha"])
    return box


def is_source(box, variant="*"):
    return box.locked(variant=variant)["alpha"]["url"].endswith(".tar.gz")


@pytest.mark.parametrize(
    ("keys", "is_built"),
    [
        ({"build": WITH_MPI}, True),
        ({"build": WITH_MPI, "pip": ["--only-binary :all:", "app"]}, True),
        ({"build": {"Alpha": {"config_settings": {"mode": "fast"}}}}, True),
        ({"pip": ["alpha --config-settings mode=fast"]}, True),
        ({"build": {"alpha": {"isolation": False, "requires": ["app"]}}}, False),
    ],
)
def test_settings_that_shape_a_wheel_rule_out_a_ready_made_one(both, keys, is_built):
    both.recipe(pip=["app"])
    both.run("lock", "demo")
    both.recipe(**{"pip": ["app"]} | keys)
    assert both.json("lock", "demo")["warnings"] == []
    assert is_source(both) == is_built
    both.recipe(pip=["app"])
    both.run("lock", "demo")
    assert not is_source(both)


def test_settings_with_no_source_to_build_cannot_be_met(box):
    box.index.add("alpha")
    box.recipe(pip=["alpha"], build=WITH_MPI)
    assert "build settings of alpha" in box.run("lock", "demo", code=3).stderr


@pytest.mark.parametrize("line", ["{path}", "alpha @ {url}"])
def test_settings_for_a_wheel_that_a_line_names_cannot_be_met(box, line):
    wheel = box.index.add("alpha")
    url = f"{box.server.url}/pypi/files/{wheel.name}"
    box.recipe(pip=[line.format(path=wheel, url=url)], build=WITH_MPI)
    assert "names a wheel of alpha" in box.run("lock", "demo", code=3).stderr


def test_a_wheel_that_an_earlier_release_locked_under_such_settings_is_stale(both):
    both.recipe(pip=["alpha"])
    both.run("lock", "demo")
    lock = StoredLock.read(both.lock_directory()).lock
    stack = replace(lock.stack, build={"alpha": BuildSettings(env=(("WITH_MPI", "1"),))})
    for name, text in StoredLock.of(replace(lock, stack=stack)).files.items():
        (both.lock_directory() / name).write_text(text)
    both.recipe(pip=["alpha"], build=WITH_MPI)
    assert "wheel of alpha" in both.run("create", "demo", code=1).stderr
    both.run("lock", "demo")
    assert is_source(both)


@pytest.mark.parametrize("settings", [WITH_MPI["alpha"], {"isolation": False}])
def test_a_name_in_no_lock_is_refused(both, settings):
    both.recipe(pip=["app"], build={"alpah": settings})
    assert "did you mean 'alpha'" in both.run("lock", "demo", code=2).stderr
    both.recipe(dependencies=["python"], build={"alpah": settings})
    both.run("create", "demo", code=2)
    assert not list(both.workspace.glob("locks/demo/*"))


def test_a_name_may_be_in_one_variant_only(both):
    both.index.add("top", requires=['alpha; platform_machine=="ppc64le"'])
    both.targets(x86={"arch": "x86_64"}, power={"arch": "ppc64le"})
    both.recipe(pip=["top"], build=WITH_MPI)
    both.run("lock", "demo", "--target", "x86", "--target", "power")
    assert is_source(both, "power*")
    both.run("lock", "demo", "--target", "x86", "--update")
    both.recipe("marked", pip=['alpha; platform_machine=="ppc64le"', "top"], build=WITH_MPI)
    both.run("lock", "marked", "--target", "x86")


def test_settings_for_what_conda_supplies_are_refused(both):
    files = {f"{site_packages()}/alpha-1.0.dist-info/METADATA": ""}
    both.channel.add("py-alpha", depends=["python"], files=files)
    both.recipe(dependencies=["py-alpha"], pip=["app"], build=WITH_MPI)
    assert "comes from conda (py-alpha)" in both.run("lock", "demo", code=2).stderr


def test_a_dependency_that_only_the_build_tells_keeps_it_from_replacing_a_proven_stack(box):
    box.index.add("beta")
    box.recipe(pip=["beta"])
    box.run("create", "demo")
    proven = box.current()
    needs = ["beta", "gamma", 'absent; os_name=="nt"', 'absent; extra=="more"']
    tree = source_tree("alpha", requires=needs) | {"PKG-INFO": source_tree("alpha")["PKG-INFO"]}
    box.index.add_sdist("alpha", tree=tree)
    box.index.add("gamma")
    box.recipe(pip=["alpha", "beta"])
    box.run("lock", "demo")
    created = box.json("create", "demo")
    findings = [result["path"] for result in created["results"] if result["check"] == "built"]
    assert (created["status"], findings, box.current()) == ("staged", ["gamma"], proven)
    box.recipe(pip=["alpha", "beta", "gamma"])
    box.run("lock", "demo")
    box.run("create", "demo")
    assert box.current() != proven
