"""A generation that is unproven never takes the place of one that is proven."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from envbuild import CheckFailed, Unsatisfiable
from envbuild.util import host
from tests.support.channel import script, site_packages
from tests.support.tools import require

PASSING = {"commands": ["true"]}


@pytest.fixture
def on_old_host(monkeypatch):
    """Switches between a host that cannot run the target's programs, and one that can."""

    def switch(is_old):
        monkeypatch.setattr(host, "glibc", lambda: "2.17" if is_old else "2.36")

    return switch


@pytest.fixture
def waiting(site, on_old_host):
    """A node has published version 1, and a host that cannot run it has made version 2."""
    site.stack("a", checks=PASSING)
    site.sync()
    site.stack("a", "2", checks={"commands": ['test ! -e "$HOME/broken"']})
    on_old_host(True)
    return site.api.create("a", foreign=True)


def finish(site, created, **variables):
    command = ["sh", f"{created.prefix}/.envbuild/finish.sh"]
    return subprocess.run(command, env=site.box.env | variables, capture_output=True, text=True)


def assert_waits(site, created, why):
    assert (created.status, created.staged) == ("staged", True)
    assert why in " ".join(created.unproven)
    assert site.box.current(created.recipe) != Path(created.prefix)
    with pytest.raises(CheckFailed, match="is unproven"):
        site.api.publish(created.recipe)


def test_finishing_on_a_node_lets_any_host_publish(site, waiting):
    assert_waits(site, waiting, "this host cannot run")
    assert f"sh {waiting.prefix}/.envbuild/finish.sh && envbuild publish" in site.heard.warnings[0]
    assert site.api.create("a", foreign=True).status == "staged"
    (site.box.home / "broken").touch()
    assert finish(site, waiting).returncode == 1
    assert_waits(site, waiting, "this host cannot run")
    (site.box.home / "broken").unlink()
    assert finish(site, waiting).returncode == 0
    assert not list((site.root / ".usage").iterdir())
    with pytest.raises(CheckFailed, match="differs from the workspace"):
        site.sync(check=True)
    site.api.publish("a")
    assert (site.version("a"), site.sync(check=True)) == ("2", {"a": "skip"})
    site.stack("a", "3", checks=PASSING)
    assert site.api.create("a", foreign=True).status == "staged"


def test_a_node_that_has_envbuild_proves_it_as_it_publishes(site, waiting, on_old_host):
    on_old_host(False)
    site.api.publish("a")
    assert site.version("a") == "2"


@pytest.mark.parametrize("command", ["publish", "create"])
def test_no_verify_publishes_regardless(site, waiting, command):
    getattr(site.api, command)(
        "a", verify=False, **{"foreign": True} if command == "create" else {}
    )
    assert site.version("a") == "2"


def test_steps_that_are_left_hold_it_back_on_a_node_too(site, on_old_host):
    site.stack("a")
    site.sync()
    site.box.channel.add("a", "2", files={"bin/.a-post-link.sh": "true"})
    site.stack("a", "2")
    on_old_host(True)
    created = site.api.create("a", foreign=True)
    on_old_host(False)
    assert_waits(site, created, "steps are left")
    assert finish(site, created).returncode == 0
    assert site.api.publish("a")[0].prefix == created.prefix


def test_with_nothing_proven_to_replace_it_is_published_and_says_so(site, on_old_host):
    on_old_host(True)
    for version in "12":
        site.stack("a", version, checks=PASSING)
        created = site.api.create("a", foreign=True)
        assert (created.status, site.version("a")) == ("created", version)
        assert "is unproven: commands: this host cannot run" in site.heard.warnings[-1]
    assert site.api.rollback("a").replaced == created.prefix


def test_a_rollback_does_not_leave_a_proven_one_for_it(site, on_old_host):
    on_old_host(True)
    site.stack("a", checks=PASSING)
    first = site.api.create("a", foreign=True)
    on_old_host(False)
    site.stack("a", "2")
    site.sync()
    with pytest.raises(Unsatisfiable) as refusal:
        site.api.rollback("a")
    assert "--no-verify" in refusal.value.hint
    assert finish(site, first).returncode == 0
    assert site.api.rollback("a").prefix == first.prefix


def test_it_does_not_take_the_default_or_the_name_of_another_stack(site, on_old_host):
    site.stack("a", module={"name": "tool/1", "default": True})
    site.sync()
    on_old_host(True)
    site.stack("b", module={"name": "tool/2", "default": True}, checks=PASSING)
    assert site.api.create("b", foreign=True).status == "staged"
    site.stack("b", module={"name": "tool/2"}, checks=PASSING)
    assert site.api.create("b", foreign=True).status == "published"


def test_a_check_fails_where_the_externals_module_loads_and_waits_elsewhere(site, monkeypatch):
    modules = site.box.path / "site-modules"
    site.box.targets(nodes={"arch": "x86_64", "externals": {"tools": {"module": "tools/1"}}})
    site.stack("a")
    site.sync()
    site.stack("a", "2", uses=["tools"], checks={"commands": ["sites-program"]})
    assert site.sync() == {"a": "create"}
    assert site.sync() == {"a": "keep"}
    with pytest.raises(CheckFailed, match="differs from the workspace"):
        site.sync(check=True)
    created = site.api.create("a")
    assert_waits(site, created, "which this host cannot see")
    assert finish(site, created).returncode == 1

    (modules / "tools").mkdir(parents=True)
    (modules / "tools/1").write_text(f"#%Module\nprepend-path PATH {modules}/bin\n")
    monkeypatch.setenv("MODULES_CMD", require("modulecmd"))
    monkeypatch.setenv("MODULEPATH", str(modules))
    with pytest.raises(CheckFailed, match="sites-program"):
        site.api.create("a", rebuild=True)
    (modules / "bin").mkdir()
    os.symlink("/bin/true", modules / "bin/sites-program")
    assert (
        finish(site, created, MODULES_CMD=require("modulecmd"), MODULEPATH=modules).returncode == 0
    )
    assert (site.sync(), site.version("a")) == ({"a": "publish"}, "2")


@pytest.mark.parametrize("name", [None, "tool/1", "tool/{python}"])
def test_pruning_keeps_a_proven_stack_until_its_successor_is_published(site, name):
    tools = site.box.path / "tools"
    for version in ("3.10.0", "3.11.0"):
        site.box.channel.add_python(version)
    site.box.targets(nodes={"arch": "x86_64", "externals": {"tools": {"module": "tools/1"}}})
    named = {"module": {"name": name}} if name else {}
    site.stack("a", python="3.10", **named)
    site.sync()
    checks = {"commands": [f"{tools}/program"]}
    site.stack("a", "2", python="3.11", uses=["tools"], checks=checks, **named)
    for second in ("create", "keep"):
        assert [each.action for each in site.api.sync(prune=True)] == ["keep", second]
        assert (site.version("a"), site.version("a", "staged")) == ("1", "2")
    tools.mkdir()
    os.symlink("/bin/true", tools / "program")
    assert [each.action for each in site.api.sync(prune=True)] == ["retire", "publish"]
    assert site.version("a") == "2"


def test_pruning_waits_for_a_successor_that_is_left_to_other_nodes(site, on_old_host):
    site.stack("a", module={"name": "tool/1"})
    site.sync()
    shutil.rmtree(site.box.workspace / "locks/a")
    site.stack("b", module={"name": "tool/1"})
    on_old_host(True)
    assert site.sync(prune=True) == {"a": "keep", "b": "skip"}
    with pytest.raises(CheckFailed, match="differs from the workspace"):
        site.sync(prune=True, check=True)
    on_old_host(False)
    assert site.sync(prune=True) == {"a": "retire", "b": "create"}


def test_a_waiver_accepts_a_check_that_cannot_run(site):
    site.box.targets(nodes={"arch": "x86_64", "externals": {"tools": {"module": "tools/1"}}})
    site.stack("a")
    site.sync()
    waiver = {"check": "commands", "path": "sites-program", "reason": "only the nodes have it"}
    site.stack("a", "2", uses=["tools"], checks={"commands": ["sites-program"], "waive": [waiver]})
    assert site.api.create("a").status == "created"


def test_a_missing_gpu_driver_holds_nothing_back(site):
    site.stack("a")
    site.sync()
    site.stack("a", "2", checks={"commands": ["echo Found no NVIDIA driver; false"]})
    created = site.api.create("a")
    assert (created.status, created.unproven, site.heard.warnings) == ("created", [], [])


@pytest.mark.parametrize("form", ["explicit", "conda-lock"])
def test_another_tools_file_that_lacks_a_dependency_waits(site, form):
    site.box.channel.add("needed")
    site.box.channel.add("a", "1", ["needed"])
    site.stack("a")
    file = site.box.workspace / ("theirs.txt" if form == "explicit" else "theirs-lock.yml")
    site.api.export("a", format=form, output=file)
    site.api.create(file)
    text = file.read_text()
    if form == "explicit":
        file.write_text("".join(line for line in text.splitlines(True) if "needed" not in line))
    else:
        file.write_text(text[: text.index("- name: needed")])
    assert_waits(site, site.api.create(file), "a needs needed")


def test_it_waits_for_a_host_that_has_the_oneapi_that_it_requires(site):
    root = site.box.path / "oneapi"
    site.stack("a")
    site.sync()
    site.stack("a", "2", activation={"oneapi": {"root": str(root), "components": ["mkl"]}})
    created = site.api.create("a")
    assert_waits(site, created, "oneAPI's mkl was not found")
    assert finish(site, created).returncode == 1
    (root / "mkl/latest/env").mkdir(parents=True)
    (root / "mkl/latest/env/vars.sh").write_text(f"export MKLROOT={root}/mkl/latest\n")
    assert finish(site, created).returncode == 0
    assert site.api.publish("a")[0].prefix == created.prefix


def test_deepspeed_waits_for_an_nvcc_which_the_targets_cuda_can_give(site):
    channel, toolkit = site.box.channel, site.box.path / "cuda"
    channel.add_python()
    channel.add("cuda-version", "12.2")
    channel.add("cuda-nvcc", "12.2", files={"bin/nvcc": script("")})
    needs = ["python", "cuda-version 12.2.*"]
    channel.add("deepspeed", depends=needs, files={f"{site_packages()}/deepspeed.py": ""})

    def create(dependencies, **externals):
        site.box.targets(gpu={"arch": "x86_64", "externals": externals})
        site.box.recipe("a", python="3.11", cuda="12.2", dependencies=dependencies)
        site.api.lock("a")
        site.api.lock(check=True)
        return site.api.create("a")

    cuda = {"prefix": str(toolkit), "version": "12.2"}
    assert create(["deepspeed", "cuda-nvcc"]).status == "created"
    assert create(["deepspeed", "cuda-nvcc"], cuda=cuda).status == "unchanged"
    assert_waits(site, create(["deepspeed"]), "DeepSpeed needs nvcc")
    assert_waits(site, create(["deepspeed"], cuda=cuda | {"version": "11.8"}), "needs nvcc")
    (toolkit / "bin").mkdir(parents=True)
    os.symlink("/bin/true", toolkit / "bin/nvcc")
    assert create(["deepspeed"], cuda=cuda).status == "created"
    assert site.box.run("run", "a", "--", "printenv", "CUDA_HOME").stdout == f"{toolkit}\n"


@pytest.mark.parametrize("key", ["caches", "stamp", "prefix", "digest", None])
def test_a_seal_that_holds_nonsense_is_named_and_replaced(site, key):
    site.stack("a")
    site.stack("b")
    site.sync()
    seal = site.box.current("a") / ".envbuild/seal.json"
    seal.write_text(json.dumps(json.loads(seal.read_text()) | {key: 5}) if key else "[" * 100_000)
    with pytest.raises(CheckFailed) as failure:
        site.sync(check=True)
    assert str(seal) in failure.value.result[0].reason
    assert site.sync() == {"a": "create", "b": "keep"}
