"""What a site keeps in its module trees, beside envbuild's lines, stays there."""

import pytest

from envbuild import BadInput
from tests.publish.site import SYSTEMS, snapshot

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
