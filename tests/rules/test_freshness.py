"""What makes a lock stale."""

import shutil

import pytest
import yaml

import envbuild
from tests.support.channel import Channel
from tests.support.opence import build_channels


def staleness(workspace, **options):
    with pytest.raises(envbuild.CheckFailed) as caught:
        workspace.lock("demo", check=True, **options)
    (locked,) = caught.value.result
    assert locked.status == "stale"
    return "; ".join(locked.reasons)


@pytest.mark.parametrize(
    "change",
    [
        {"channels": ["main", "conda-forge"]},
        {"exclude_newer": "2030-01-01"},
        {"checks": {"commands": ["true"]}},
        {"checks": {"timeout": 5}},
        {"frameworks": {"pytorch": ">=1"}},
    ],
)
def test_a_changed_setting_is_stale_though_the_packages_would_do(sandbox, workspace, change):
    sandbox.channel.add("pytorch", "2.0")
    keys = {"frameworks": ["pytorch"]}
    sandbox.recipe(**keys)
    workspace.lock("demo")
    sandbox.recipe(**keys | change)
    assert next(iter(change)) in staleness(workspace)


@pytest.mark.parametrize(
    "change", [{"glibc": "2.17"}, {"cpu": "haswell"}, {"install": {"umask": "027"}}]
)
def test_a_changed_target_is_stale_and_is_not_installed(sandbox, workspace, change):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.targets(ours={"arch": "x86_64"})
    workspace.lock("demo", target="ours")
    sandbox.targets(ours={"arch": "x86_64"} | change)
    assert "target" in staleness(workspace, target="ours")
    with pytest.raises(envbuild.CheckFailed):
        workspace.create("demo", target="ours")


def test_a_lock_from_another_source_or_release_is_stale(sandbox, workspace):
    build_channels(sandbox.served)
    power = {"arch": "ppc64le"}
    keys = {"opence": "1.2.2", "python": "3.8", "cuda": "10.2", "channels": ["defaults"]}
    sandbox.recipe(**keys)
    assert workspace.lock("demo", **power)[0].source == "osu"
    assert workspace.lock("demo", check=True, source="osu", **power)[0].status == "fresh"
    assert "osu" in staleness(workspace, source="mit", **power)
    sandbox.recipe(**keys, sources=["mit"])
    assert "sources" in staleness(workspace, **power)
    sandbox.recipe(**keys | {"opence": "1.2.0"})
    assert "opence" in staleness(workspace, **power)


def test_two_files_from_different_runs_are_stale(sandbox, workspace):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    workspace.lock("demo")
    file = sandbox.lock_directory() / "conda-lock.yml"
    earlier = shutil.copy(file, sandbox.path)
    sandbox.recipe(dependencies=["alpha"], exclude_newer="2030-01-01")
    workspace.lock("demo")
    shutil.copy(earlier, file)
    assert "different runs" in staleness(workspace)


def test_a_package_from_another_channel_than_its_spec_names_is_stale(sandbox, workspace):
    sandbox.channel.add("alpha")
    Channel(sandbox.served / "nvidia").add("alpha")
    sandbox.recipe(channels=["main", "nvidia"], dependencies=["alpha"])
    workspace.lock("demo")
    sandbox.recipe(channels=["main", "nvidia"], dependencies=["nvidia::alpha"])
    assert "from main" in staleness(workspace)


def edit_entries(sandbox, edit):
    file = sandbox.lock_directory() / "conda-lock.yml"
    document = yaml.safe_load(file.read_text())
    entries = sandbox.locked()
    edit(entries)
    file.write_text(yaml.safe_dump(document | {"package": list(entries.values())}))


def test_an_edit_that_breaks_another_packages_constraint_is_stale(sandbox, workspace):
    sandbox.channel.add("alpha", constrains=["beta <2"])
    sandbox.channel.add("beta")
    sandbox.recipe(dependencies=["alpha", "beta"])
    workspace.lock("demo")

    def upgrade(entries):
        url = entries["beta"]["url"].replace("beta-1.0", "beta-2.0")
        entries["beta"] |= {"version": "2.0", "url": url}

    edit_entries(sandbox, upgrade)
    assert "alpha needs beta" in staleness(workspace)


def test_a_pip_line_or_dependency_that_the_lock_does_not_meet_is_stale(sandbox, workspace):
    sandbox.channel.add_python()
    sandbox.index.add("base")
    sandbox.index.add("alpha", "1.0", ["base"])
    sandbox.recipe(pip=["alpha"])
    workspace.lock("demo")
    sandbox.recipe(pip=["alpha>=2"])
    assert "alpha 1.0" in staleness(workspace)
    sandbox.recipe(pip=["alpha", "--pre"])
    assert "--pre" in staleness(workspace)
    sandbox.recipe(pip=["alpha"])
    edit_entries(sandbox, lambda entries: entries.pop("base"))
    assert "alpha needs base" in staleness(workspace)


def test_a_fresh_lock_is_still_rewritten_as_portable_and_stays_so(sandbox, workspace):
    sandbox.channel.add("alpha")
    sandbox.channel.add("beta")
    sandbox.recipe(dependencies=["alpha"])
    workspace.lock("demo")
    assert workspace.lock("demo", portable=True)[0].status == "written"
    sandbox.recipe(dependencies=["alpha", "beta"])
    workspace.lock("demo")
    assert [entry["url"][:2] for entry in sandbox.locked().values()] == ["${", "${"]
