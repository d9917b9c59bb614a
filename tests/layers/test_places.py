"""A layer's directory as users name it, and what surrounds it."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.thorough


def test_a_refusal_leaves_no_directory(site, sandbox):
    assert "is not a layer" in sandbox.run("extend", "science/1", "--pip=helper", code=2).stderr
    assert not (sandbox.workspace / "science").exists()
    site.extend("--conda", "absent", code=3)
    assert not site.layer.parent.exists()


def test_a_link_leads_to_the_same_layer_and_a_move_is_mended(site, sandbox):
    site.extend("--conda", "tool")
    (link := sandbox.home / "link").symlink_to(site.layer)
    assert sandbox.json("extend", link, "--conda", "extra")["prefix"] == str(site.layer)
    assert len(list(site.usage.glob("*.layer.*"))) == 1
    moved = site.layer.rename(sandbox.home / "moved")
    assert sandbox.json("extend", moved)["status"] == "changed"
    assert site.shell("tool", moved).stdout == "one\n"


def test_several_at_once_all_count_though_one_fails(site, sandbox):
    names = ("absent", "tool", "extra")
    commands = (sandbox.command("extend", "demo", site.layer, "--conda", name) for name in names)
    children = [subprocess.Popen(c, env=sandbox.env, cwd=sandbox.workspace) for c in commands]
    assert [child.wait() for child in children] == [3, 0, 0]
    records = (site.layer / "conda-meta").glob("*.json")
    assert {file.name.partition("-")[0] for file in records} == {"tool", "extra"}


def test_its_user_hears_when_gc_cannot_know_of_it(site, sandbox):
    shutil.rmtree(site.usage)
    assert "gc cannot see this layer" in sandbox.run("extend", "demo", site.layer).stderr
    site.usage.mkdir()
    assert "gc cannot see" not in sandbox.run("extend", site.layer).stderr
    assert list(site.usage.glob("*.layer.*"))


def test_a_kernel_that_cannot_be_written_stops_everything(site, sandbox):
    sandbox.env["JUPYTER_DATA_DIR"] = str(sandbox.write("file", ""))
    assert "JUPYTER_DATA_DIR" in site.extend("--kernel", "mine", code=5)["error"]["hint"]
    assert not site.layer.exists()


def test_a_project_for_another_python_is_a_clash(site, sandbox):
    text = '[project]\nname = "new"\nversion = "1"\nrequires-python = ">=3.13"\n'
    project = sandbox.write("new/pyproject.toml", text).parent
    said = site.extend("-e", project, code=3)["error"]["message"]
    assert "needs Python >=3.13, and the base has 3.11.0" in said
