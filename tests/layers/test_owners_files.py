"""`extend` loses nothing that a layer's owner put in it."""

import os
import shutil

import pytest

from tests.layers.test_unlocked_packages import install_by_hand
from tests.support.channel import site_packages

pytestmark = pytest.mark.thorough


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def change_twice(site):
    """Returns the warnings of each change."""
    return [site.extend("--conda", name)["warnings"] for name in ("extra", "tool")]


def remains(generation):
    return {str(p.relative_to(generation)) for p in generation.rglob("*") if not p.is_dir()}


@pytest.fixture
def first(site):
    site.extend()
    return (site.layer / "current").resolve()


def test_files_links_and_directories_are_carried_over(site, first):
    files = {
        "src/project/train.py": f"# {first}\n",
        "lib/R/library/mine/DESCRIPTION": "Package: mine",
        "nltk_data/corpora/words": "a",
        "share/core/mine": "beside the base's",
        "private/key": "secret",
        f"{site_packages()}/sourceless.pyc": "",
    }
    write(first, files | {f"{site_packages()}/__editable__.project.pth": f"{first}/src/project\n"})
    links = {"bin/out": "/usr/bin/env", f"{site_packages()}/project": "../../../src/project"}
    for path, target in (links | {"bin/train": f"{first}/src/project/train.py"}).items():
        (first / path).symlink_to(target)
    (first / "src/project/.git/refs/tags").mkdir(parents=True)
    (first / "private/key").chmod(0o600)
    (first / "private").chmod(0o700)
    assert change_twice(site) == [[], []]
    now = (site.layer / "current").resolve()
    assert not first.exists()
    assert {path: (now / path).read_text() for path in files} == files
    assert {path: os.readlink(now / path) for path in links} == links
    assert (now / "bin/train").readlink() == now / "src/project/train.py"
    assert (
        now / site_packages() / "__editable__.project.pth"
    ).read_text() == f"{now}/src/project\n"
    assert (now / "src/project/.git/refs/tags").is_dir()
    assert [(now / p).stat().st_mode & 0o777 for p in ("private", "private/key")] == [0o700, 0o600]
    assert site.shell('echo "$R_LIBS"').stdout == f"{now}/lib/R/library\n"
    assert (now / "share/core/data").is_symlink() and not (site.base / "share/core/mine").exists()
    write(now, {"src/project/train.py": "edited"})
    assert site.extend()["status"] == "unchanged"


@pytest.mark.parametrize("path", ["bin/core", "share/core/data"])
def test_a_file_in_place_of_the_bases_stays_in_its_place(site, first, path):
    (first / path).unlink()
    write(first, {path: "mine"})
    change_twice(site)
    assert (site.layer / "current" / path).read_text() == "mine"
    assert (site.base / path).read_text() != "mine"
    assert site.extend()["status"] == "unchanged"


def test_what_has_no_place_is_left_and_named(site, sandbox):
    sandbox.index.add("trainer")
    site.extend("--pip", "trainer")
    first = (site.layer / "current").resolve()
    mine = {f"{site_packages()}/trainer.py": "patched", "share/extra/version": "mine"}
    write(first, mine)
    for (warning,) in change_twice(site):
        assert str(first) in warning and all(path in warning for path in mine)
    assert remains(first) == set(mine)
    assert not site.extend("--remove", "tool")["warnings"]
    assert {path: (first / path).read_text() for path in mine} == mine


def test_what_an_idle_shell_writes_later_is_left_and_named(site, first):
    write(first, {"src/a.py": "one", "src/b.py": "one", "src/c.py": "one"})
    site.extend("--conda", "extra")
    (first / "src/a.py").unlink()
    write(first, {"src/a.py": "edited", "results.csv": "1"})
    (site.layer / "current/src/b.py").unlink()
    (warning,) = site.extend("--conda", "tool")["warnings"]
    assert "results.csv, src/a.py" in warning
    assert remains(first) == {"results.csv", "src/a.py"}


def test_another_pythons_files_are_left(site, sandbox, first):
    install_by_hand(first, "bonus", "0.1")
    write(first, {f"{site_packages()}/mine.py": "", "data/set": ""})
    sandbox.channel.add_python("3.12.0")
    sandbox.recipe("newer", python="3.12")
    sandbox.run("create", "newer")
    sandbox.run("extend", "newer", site.layer, "--rebase")
    assert "bonus==0.1" in sandbox.run("extend", site.layer, "--conda", "extra").stderr
    assert {f"{site_packages()}/{name}.py" for name in ("mine", "bonus")} <= remains(first)
    assert (site.layer / "current/data/set").exists()
    assert not (site.layer / "lib/python3.11").exists()


def test_a_change_of_modes_or_place_makes_nothing_the_owners(site, sandbox):
    sandbox.index.add("trainer", scripts=["train = trainer:main"])
    site.extend("--pip", "trainer", "--conda", "tool")
    shutil.copytree(site.layer, moved := sandbox.home / "moved", symlinks=True)
    for arguments in (["--remove", "tool"], ["--remove", "trainer"]):
        assert not sandbox.json("extend", moved, *arguments)["warnings"]
    assert not (moved / "bin/tool").exists() and not (moved / "bin/train").exists()
    assert not (moved / (site.layer / "current").readlink()).exists()


def test_r_installs_in_the_layer_when_the_base_has_r(site, sandbox):
    sandbox.channel.add("r-base", files={"lib/R/library/stats/DESCRIPTION": ""})
    site.publish(dependencies=["core=1.0", "r-base"])
    site.extend()
    assert site.shell('mkdir "$R_LIBS/mine" && : > "$R_LIBS/mine/DESCRIPTION"').returncode == 0
    change_twice(site)
    assert sorted(os.listdir(site.layer / "lib/R/library")) == ["mine", "stats"]
    assert os.listdir(site.base / "lib/R/library") == ["stats"]
