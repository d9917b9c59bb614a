"""Which locks a command means, when it is given a recipe's name and no target."""

import shutil

import pytest

from envbuild import BadInput, CheckFailed
from tests.publish.site import Site, snapshot
from tests.support.tools import REPOSITORY

HERE = {"arch": "x86_64"}
FUTURE = {"arch": "x86_64", "glibc": "2.99"}


@pytest.fixture
def site(sandbox):
    for version in ("3.10.0", "3.11.0", "3.12.0"):
        sandbox.channel.add_python(version)
    sandbox.channel.add("alpha", "1")
    sandbox.recipe("app", dependencies=["alpha"])
    return Site(sandbox)


def variants(results):
    return sorted(result.variant for result in results)


def on_disk(site):
    return sorted(path.name for path in (site.box.workspace / "locks/app").iterdir())


def with_default(site, name):
    file = site.box.workspace / "targets.yaml"
    file.write_text(f"default: {name}\n{file.read_text()}")


def test_a_forgotten_target_changes_nothing(site):
    site.box.targets(gpu=HERE | {"install": {"umask": "027"}}, cpu=HERE)
    site.api.create("app", target="gpu")
    before = snapshot(site.root)
    created = site.api.create("app")
    assert (created.variant, created.status) == ("gpu-cpu", "unchanged")
    assert variants(site.api.lock("app")) == on_disk(site) == ["gpu-cpu"]
    assert site.api.why("app", "alpha") == [["alpha 1"]]
    assert (snapshot(site.root), site.heard.warnings) == (before, [])


def test_create_takes_the_default_target_else_the_one_that_runs_here(site):
    site.box.targets(a=HERE, b=HERE, future=FUTURE)
    site.api.lock("app", target="future")
    with pytest.raises(BadInput, match="only for future, which this host cannot run"):
        site.api.create("app")
    assert site.api.create("app", foreign=True).variant == "future-cpu"
    site.api.lock("app", target="a")
    assert site.api.create("app").variant == "a-cpu"
    with pytest.raises(BadInput, match="several targets: a, future"):
        site.api.create("app", foreign=True)
    site.api.lock("app", target="b")
    with pytest.raises(BadInput, match=r"several targets: a, b$"):
        site.api.create("app")
    with_default(site, "b")
    assert site.api.create("app").variant == "b-cpu"


def test_a_command_on_an_environment_does_not_guess_among_targets(site):
    site.box.targets(gpu=HERE)
    site.api.create("app", target="gpu")
    site.api.create("app", arch="x86_64")
    assert "--arch asks for a generic one" in site.heard.warnings[0]
    with pytest.raises(BadInput, match="several targets: gpu, linux-64"):
        site.api.retire("app")


def test_a_first_lock_is_for_the_only_target_of_the_workspace(site):
    shutil.copy(REPOSITORY / "targets.yaml", site.box.workspace)
    assert variants(site.api.lock("app")) == ["linux-64-cpu"]
    shutil.rmtree(site.box.workspace / "locks")
    site.box.targets(a=HERE, b=HERE)
    for command in (site.api.lock, site.api.create):
        with pytest.raises(BadInput, match="several targets: a, b"):
            command("app")
    site.box.targets(a=HERE)
    assert site.api.create("app").variant == "a-cpu"


def test_what_probe_prints_becomes_the_default(site):
    file = site.box.write("targets.yaml", "")
    file.write_text(site.box.run("probe", "--name", "nodes").stdout + "  other: {arch: ppc64le}\n")
    assert variants(site.api.lock("app")) == ["nodes-cpu"]


def test_an_update_and_a_check_cover_every_lock(site):
    site.box.targets(a=HERE, b=HERE)
    with_default(site, "a")
    site.box.recipe("app", python=["3.11", "3.10", "3.12"], dependencies=["alpha"])
    site.api.lock("app", python=["3.10", "3.11"])
    site.api.lock("app", target="b", python="3.10")
    three = ["a-py3.10-cpu", "a-py3.11-cpu", "b-py3.10-cpu"]
    site.box.channel.add("alpha", "2")
    assert variants(site.api.lock("app", update="alpha")) == on_disk(site) == three
    assert [site.box.versions("app", name)["alpha"] for name in three] == ["2"] * 3
    assert site.api.create().variant == "a-py3.11-cpu"
    assert [each.variant for each in site.api.lock("app", python="3.10")] == [three[0], three[2]]

    site.box.recipe("app", python=["3.11", "3.10", "3.12"], dependencies=["alpha 1"])
    site.api.lock("app", target="a")
    with pytest.raises(CheckFailed) as failure:
        site.api.lock("app", check=True)
    assert [each.status for each in failure.value.result] == ["stale", "fresh", "stale"]
    assert len(site.api.lock("app", all_variants=True)) == len(on_disk(site)) == 6
    assert {each.status for each in site.api.lock("app", check=True)} == {"fresh"}


def test_python_or_cuda_takes_every_lock_that_has_it(site):
    for version in ("11.8", "12.2"):
        site.box.channel.add("cuda-version", version)
    site.box.targets(a=HERE, b=HERE)
    site.box.recipe("app", python=["3.11", "3.10"], cuda=["12.2", "11.8"], dependencies=["alpha"])
    site.api.lock("app", target="a", all_variants=True)
    site.api.lock("app", target="b", cuda="11.8")
    before = on_disk(site)
    site.box.channel.add("alpha", "2")
    updated = variants(site.api.lock("app", python="3.11", update="alpha"))
    assert updated == [name for name in before if "py3.11" in name]
    assert {site.box.versions("app", name)["alpha"] for name in updated} == {"2"}
    checked = variants(site.api.lock("app", cuda="11.8", check=True))
    assert checked == [name for name in before if "cuda11.8" in name]
    assert on_disk(site) == before


def test_an_audit_covers_every_lock(site):
    site.box.targets(a=HERE, b=HERE)
    site.api.lock("app", target=["a", "b"])
    affected = '{"package": {"ecosystem": "PyPI", "name": "other"}, "versions": ["1"]}'
    site.box.write("osv/X-1.json", f'{{"id": "X-1", "affected": [{affected}]}}')
    assert "2 " in site.box.run("audit", "app", "--advisories", "osv").stdout


@pytest.mark.parametrize("earlier", [{"python": "3.10"}, {}])
def test_a_variant_that_the_recipe_dropped_gets_a_successor_and_is_not_lost(site, earlier):
    site.box.targets(a=HERE, b=HERE)
    site.box.recipe("app", dependencies=["alpha", "python"], **earlier)
    old = site.api.lock("app", target=["a", "b"], portable=True)[0].variant
    text = (site.box.lock_directory("app", old) / "conda-lock.yml").read_text()
    site.box.recipe("app", python="3.11", dependencies=["alpha"])
    for command in (site.api.sync, lambda: site.api.lock("app", check=True)):
        with pytest.raises(CheckFailed, match="no longer lists python"):
            command()
    assert variants(site.api.lock("app")) == on_disk(site) == ["a-py3.11-cpu", "b-py3.11-cpu"]
    assert (site.box.workspace / f".envbuild/unlisted/app/{old}/conda-lock.yml").read_text() == text
    assert site.box.versions("app", "a-*")["python"] == "3.11.0"
    assert "127.0.0.1" not in site.box.locked("app", "a-*")["alpha"]["url"]
    site.api.lock(check=True)


def test_a_lock_whose_target_is_gone_stays_and_stops_no_other(site):
    site.box.targets(a=HERE, b=HERE)
    site.api.lock("app", target=["a", "b"])
    site.box.targets(b=HERE)
    site.box.channel.add("alpha", "2")
    with pytest.raises(BadInput, match="target a, which no longer exists"):
        site.api.lock("app", update=True)
    assert [site.box.versions("app", name)["alpha"] for name in on_disk(site)] == ["1", "2"]


@pytest.mark.parametrize("name", ["gpu-pyxis", "gpu-py3", "a-cpu-py3.9-cuda"])
def test_any_name_of_a_target_works_with_the_variant_options(site, name):
    site.box.targets(**{name: HERE, "gpu": HERE})
    site.box.recipe("app", python="3.11", dependencies=["alpha"])
    site.api.lock("app", target=[name, "gpu"])
    chosen = {"target": name, "python": "3.11"}
    assert variants(site.api.lock(check=True, **chosen)) == [f"{name}-py3.11-cpu"]
    assert site.api.create(publish=False, **chosen).variant == f"{name}-py3.11-cpu"
    assert variants(site.api.publish(all=True, **chosen)) == [f"{name}-py3.11-cpu"]
    assert len(site.api.lock("app")) == 2


def test_workspace_files_are_read_with_either_suffix(site):
    site.box.write("targets.yml", "targets: {nodes: {arch: x86_64}}")
    site.box.write("channels.yml", f"channels: {{ours: {{url: '{site.box.server.url}/main'}}}}")
    site.box.recipe("app", channels=["ours"], dependencies=["alpha"])
    assert variants(site.api.lock("app")) == ["nodes-cpu"]
    site.box.targets(other=HERE)
    with pytest.raises(BadInput, match=r"both targets\.yaml and targets\.yml"):
        site.api.lock("app")


@pytest.mark.parametrize("name", ["targets.yaml", "targets.yml", "channels.yaml"])
def test_a_file_that_a_failed_redirect_emptied_is_refused(site, name):
    site.box.write(name, "")
    with pytest.raises(BadInput, match=f"{name}.*is empty"):
        site.api.lock("app")
    assert site.api.probe().yaml


@pytest.mark.parametrize("has_recipe", [True, False])
def test_another_tools_file_cannot_take_a_recipes_name(site, has_recipe):
    site.api.create("app")
    file = site.box.workspace / "app.txt"
    site.api.export("app", format="explicit", output=file)
    for folder in () if has_recipe else ("recipes", "locks"):
        shutil.rmtree(site.box.workspace / folder)
    before = snapshot(site.root)
    with pytest.raises(BadInput, match="app is a recipe's name") as refusal:
        site.api.create(file)
    assert ("rename the file" in refusal.value.hint, snapshot(site.root)) == (True, before)
    assert site.api.create(file, prefix=site.box.path / "elsewhere").status == "created"
    renamed = file.rename(file.with_stem("copy"))
    assert [site.api.create(renamed).status for _ in range(2)] == ["created", "unchanged"]


def test_another_tools_file_cannot_take_the_default_of_a_recipes_module(site):
    site.box.recipe("app", dependencies=["alpha"], module={"name": "vis/1"})
    site.api.create("app")
    file = site.box.workspace / "vis.txt"
    site.api.export("app", format="explicit", output=file)
    with pytest.raises(BadInput, match="vis is the name of another stack's module"):
        site.api.create(file)


def test_another_tools_file_stays_with_the_target_that_it_was_published_for(site):
    site.box.targets(gpu=HERE | {"install": {"umask": "027"}}, cpu=HERE)
    site.api.lock("app", target="gpu")
    file = site.box.workspace / "theirs.txt"
    site.api.export("app", format="explicit", output=file)
    site.api.create(file, target="gpu")
    created = site.api.create(file)
    assert (created.variant, created.status) == ("gpu-cpu", "unchanged")
