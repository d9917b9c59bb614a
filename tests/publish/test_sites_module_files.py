"""What a site keeps in its module trees, beside envbuild's lines, stays there."""

import os

import pytest

from envbuild import BadInput
from tests.publish.site import SYSTEMS, Site, snapshot
from tests.support.sandbox import Sandbox
from tests.support.users import (
    ADMINS,
    FIRST_ADMIN,
    SECOND_ADMIN,
    Users,
    public_directory,
    shared_directory,
)

THEIRS = {
    "lmod": (".modulerc.lua", 'module_alias("viewer", "vis/1")'),
    "tcl": (".version", "#%Module\nmodule-alias viewer vis/1"),
}
THEIR_DEFAULT = {
    "lmod": '-- By hand.\nmodule_version("{0}/{1}", "default")\n',
    "tcl": '#%Module1.0\nset ModulesVersion "{1}"\n',
}


def keep(site, system, folder, text):
    file = site.root / folder.format(system) / THEIRS[system][0]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


@pytest.mark.parametrize("system", SYSTEMS)
def test_its_lines_outlast_every_change_of_the_default(site, system):
    text = THEIRS[system][1]
    files = [keep(site, system, f, text) for f in ("modules/linux-64/{}/vis", "modulefiles/{}/a")]
    site.stack("a", module={"name": "vis/1", "default": True})
    site.stack("b", module={"name": "vis/2"})
    site.sync()
    assert site.load(system, "vis")[0] == site.box.current("a")
    assert site.sync(check=True) == {"a": "keep", "b": "keep"}
    files[0].write_text(files[0].read_text() + "\n")
    site.api.retire("a")
    assert [file.read_text().strip() for file in files] == [text, text]
    assert site.load(system, "vis")[0] == site.box.current("b")


@pytest.mark.parametrize("system", SYSTEMS)
def test_its_own_default_stands(site, system):
    site.stack("a", module={"name": "vis/1"})
    site.stack("b", module={"name": "vis/2"})
    texts = {
        "modules/linux-64/{}/vis": THEIR_DEFAULT[system].format("vis", "1"),
        "modulefiles/{}/a": THEIR_DEFAULT[system].format("a", "other"),
    }
    files = {keep(site, system, folder, text): text for folder, text in texts.items()}
    site.sync()
    site.stack("b", module={"name": "vis/2", "default": True})
    before = snapshot(site.root)
    with pytest.raises(BadInput, match="and so does the site's own"):
        site.sync()
    assert snapshot(site.root) == before
    site.api.retire("b")
    assert {file: file.read_text() for file in files} == files


def test_its_file_at_the_top_of_a_tree_outlasts_a_retirement(site):
    site.stack("a")
    site.sync()
    text = 'module_alias("x", "y/1")\n'
    file = keep(site, "lmod", "modules/linux-64/{}", text)
    site.api.retire("a")
    assert file.read_text().startswith(text)
    site.api.create("a")
    assert file.read_text() == text


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("version", ["1", "elsewhere"])
def test_its_default_is_not_taken_for_that_of_an_earlier_release(site, system, version):
    site.stack("a", module={"name": "vis/1"})
    site.sync()
    line = THEIR_DEFAULT[system].format("vis", version).partition("\n")[2]
    text = "#%Module\n" * (system == "tcl") + line
    file = keep(site, system, "modules/linux-64/{}/vis", text)
    site.stack("b", module={"name": "vis/2"})
    site.sync()
    site.stack("b", module={"name": "vis/2", "default": True})
    with pytest.raises(BadInput, match="and so does the site's own"):
        site.sync()
    assert file.read_text() == text


@pytest.mark.parametrize("system", SYSTEMS)
def test_its_default_in_a_modulerc_stands(site, system):
    text = "#%Module\nmodule-version vis/2 default\n"
    file = site.box.write(f"envs/modules/linux-64/{system}/vis/.modulerc", text)
    site.stack("a", module={"name": "vis/1", "default": True})
    with pytest.raises(BadInput, match=f"the site's own {file}"):
        site.sync()


@pytest.mark.parametrize("name", [".modulerc", ".version"])
def test_lmod_goes_on_reading_its_files_in_tcl(site, name):
    texts = {
        f"vis/{name}": "#%Module\nmodule-version vis/2 newest\n",
        name: "#%Module\nmodule-alias viewer vis/1\n",
    }
    for path, text in texts.items():
        site.box.write(f"envs/modules/linux-64/lmod/{path}", text)
    site.stack("a", module={"name": "vis/1", "default": True})
    site.stack("b", module={"name": "vis/2"})
    site.stack("c", module={"name": "vis/3"})
    site.sync()
    site.api.retire("c")
    for module, recipe in {"vis": "a", "viewer": "a", "vis/newest": "b"}.items():
        assert site.load("lmod", module)[0] == site.box.current(recipe), module
    assert "vis/3" not in site.says("lmod", "-t avail")


def test_its_file_that_an_admin_may_not_read_is_not_replaced():
    with public_directory() as public:
        box, users = Sandbox(public / "box"), Users(public)
        try:
            site = Site(box)
            for folder in (box.workspace, box.cache, site.root):
                shared_directory(folder)
            box.channel.add("a", "1")
            site.recipe("a")
            users.run(FIRST_ADMIN, box, "create", "a")
            files = [keep(site, "lmod", f"modulefiles/{{}}/{end}", "-- x\n") for end in ("", "a")]
            for file in files:
                os.chown(file, FIRST_ADMIN, ADMINS)
                file.chmod(0o600)
            users.run(SECOND_ADMIN, box, "sync")
            users.run(SECOND_ADMIN, box, "retire", "a")
            assert [file.read_text() for file in files] == ["-- x\n"] * 2
        finally:
            box.server.stop()
