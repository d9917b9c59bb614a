"""The decisions of an install that need no package: its steps, their order, and what waits."""

from pathlib import Path

import pytest

from envbuild.errors import BadInput, InstallFailed
from envbuild.install.options import InstallOptions, why_foreign
from envbuild.install.plan import InstallStep, make_plan
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.util import host


def conda(name, *needs, timestamp=None):
    url = f"https://conda.example.org/main/linux-64/{name}-3.11-0.conda"
    return Package(name, "3.11", "conda", url, dict.fromkeys(needs, "*"), timestamp=timestamp)


def pip(name, *needs, suffix="-py3-none-any.whl"):
    url = f"https://pip.example.org/{name}-1{suffix}"
    return Package(name, "1", "pip", url, dict.fromkeys(needs, "*"))


def sdist(name, *needs):
    return pip(name, *needs, suffix=".tar.gz")


def stored(*packages, **fields):
    stack = Stack(name="demo", target=Target(arch="x86_64"))
    return StoredLock.of(Lock(stack=stack, packages=packages, **fields))


def plan(lock, base=None, **options):
    return make_plan(lock, InstallOptions("/env", **options), base)


def base_with(*packages):
    base = Prefix(Path("/base"))
    base.stored_lock = stored(*packages)
    return base


def names(packages):
    return [package.name for package in packages]


PYTHON = conda("python")
WHOLE = stored(PYTHON, pip("wheel"), sdist("source"))


def test_a_build_comes_between_two_writings_of_activation_and_nothing_waits():
    made = plan(WHOLE)
    at = made.steps.index(InstallStep.BUILD_SOURCES)
    assert made.steps[at - 1] is InstallStep.WRITE_ACTIVATION
    assert made.steps[at + 1] is InstallStep.REFRESH_ACTIVATION
    assert (names(made.wheels), names(made.sources), made.deferred) == (["wheel"], ["source"], [])


def test_a_foreign_install_defers_what_runs_the_environment_with_bytecode_last():
    assert plan(WHOLE, foreign=True).deferred == [
        InstallStep.RUN_POST_LINK,
        InstallStep.BUILD_SOURCES,
        InstallStep.COMPILE_BYTECODE,
    ]


@pytest.mark.parametrize(
    ("lock", "options", "dropped"),
    [
        (WHOLE, {"pyc": False}, {"COMPILE_BYTECODE"}),
        (WHOLE, {"frozen": False}, {"FREEZE"}),
        (WHOLE, {"foreign": True}, {"REFRESH_ACTIVATION"}),
        (stored(PYTHON, pip("wheel")), {}, {"BUILD_SOURCES", "REFRESH_ACTIVATION"}),
        (
            stored(conda("tool")),
            {},
            {"INSTALL_WHEELS", "BUILD_SOURCES", "REFRESH_ACTIVATION", "COMPILE_BYTECODE"},
        ),
    ],
)
def test_a_step_with_nothing_to_do_is_left_out(lock, options, dropped):
    every, some = plan(WHOLE, frozen=True), plan(lock, **{"frozen": True} | options)
    assert {step.name for step in every.steps if step not in some.steps} == dropped


def test_conda_packages_follow_what_they_need_and_then_their_age():
    lock = stored(
        conda("new", timestamp=4),
        conda("user", "library", timestamp=1),
        conda("library", timestamp=3),
        conda("old", timestamp=2),
    )
    assert names(plan(lock).conda) == ["library", "user", "old", "new"]


def test_a_source_follows_what_its_build_borrows_and_one_that_sees_all_goes_last():
    isolated = {"user": ("tool",), "tool": ()}
    lock = stored(PYTHON, sdist("open"), sdist("user"), sdist("tool"), isolated_builds=isolated)
    assert names(plan(lock).sources) == ["tool", "user", "open"]


def test_a_layer_installs_only_what_its_base_lacks_and_isolates_no_build():
    held = (PYTHON, conda("powerai-license"), pip("wheel"), sdist("built"))
    lock = stored(*held, conda("wheel"), pip("more"), sdist("own"), isolated_builds={"own": ()})
    made = plan(lock, base_with(*held))
    assert [names(made.conda), names(made.wheels), names(made.sources)] == [
        ["wheel"],
        ["more"],
        ["own"],
    ]
    assert made.lock.isolated_builds == {}


def test_a_layer_links_to_its_base_only_after_the_installers_that_would_write_through():
    steps = plan(WHOLE, base_with(PYTHON)).steps
    assert steps.index(InstallStep.INSTALL_WHEELS) < steps.index(InstallStep.LINK_BASE_PROGRAMS)
    assert steps.index(InstallStep.LINK_BASE_PROGRAMS) < steps.index(InstallStep.RUN_POST_LINK)
    assert steps[-1] is InstallStep.LINK_REST_OF_BASE


def test_pip_packages_need_a_python():
    with pytest.raises(InstallFailed, match="no Python"):
        plan(stored(pip("wheel")))


def test_a_licence_must_be_known_and_accepted():
    lock = stored(conda("powerai-license"))
    accepted = plan(lock, accept_license=("WMLCE",)).license_variables
    assert accepted == {"IBM_POWERAI_LICENSE_ACCEPT": "yes"}
    with pytest.raises(BadInput, match="must be accepted"):
        plan(lock)
    with pytest.raises(BadInput, match="unknown licence 'gpl'"):
        plan(lock, accept_license=("gpl",))


def test_a_host_runs_its_own_architecture_with_no_newer_glibc(monkeypatch):
    monkeypatch.setattr(host, "arch", lambda: "x86_64")
    monkeypatch.setattr(host, "glibc", lambda: "2.28")
    assert why_foreign(Target(arch="x86_64", glibc="2.28")) is None
    assert why_foreign(Target(arch="x86_64", glibc="2.5")) is None
    assert "glibc 2.34" in why_foreign(Target(arch="x86_64", glibc="2.34"))
    assert "ppc64le" in why_foreign(Target(arch="ppc64le", glibc="2.17"))
