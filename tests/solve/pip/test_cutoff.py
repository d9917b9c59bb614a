"""`exclude_newer` on Python indexes, with and without upload dates."""

import shutil

import pytest

from tests.support.channel import source_tree

pytestmark = pytest.mark.thorough

DATE = "2020-01-01"


def add_dated(box, name, version, year):
    file = box.index.add(name, version)
    page = box.index.path / "simple" / name / "index.html"
    dated = f' data-upload-time="{year}-06-01T10:00:00.5Z">{file.name}'
    page.write_text(page.read_text().replace(f">{file.name}", dated))


def cutoff(*exempt):
    return {"date": DATE, "except": list(exempt)}


@pytest.mark.parametrize("exempt", [["Alpha", "alpha_core"], ["alpha*"], ["*"]])
def test_an_undated_package_needs_an_exemption(box, exempt):
    box.index.add("alpha", requires=["alpha-core"])
    box.index.add("alpha-core")
    box.recipe(pip=["alpha"], exclude_newer=DATE)
    assert "except: [alpha, alpha-core]" in box.run("lock", "demo", code=3).stderr
    box.recipe(pip=["alpha"], exclude_newer=cutoff("alpha"))
    assert "applied to alpha-core 1.0" in box.run("lock", "demo", code=3).stderr
    box.recipe(pip=["alpha"], exclude_newer=cutoff(*exempt))
    assert box.json("lock", "demo")["warnings"] == []


def test_a_directory_of_wheels_has_no_dates_either(box):
    box.index.add("alpha")
    box.recipe(pip=["--no-index", f"-f {box.index.path}/files", "alpha"], exclude_newer=DATE)
    assert "no upload dates" in box.run("lock", "demo", code=3).stderr


def test_an_exemption_leaves_the_date_on_the_others(box):
    box.index.add("alpha")
    add_dated(box, "beta", "1.0", 2019)
    add_dated(box, "beta", "2.0", 2021)
    box.index.add("beta", "3.0")
    box.recipe(pip=["alpha", "beta"], exclude_newer=cutoff("al*"))
    box.run("lock", "demo")
    assert box.versions()["beta"] == "1.0"
    box.recipe(pip=["alpha", "beta>1"], exclude_newer=cutoff("al*"))
    assert 'except: ["al*", beta]' in box.run("lock", "demo", code=3).stderr


def test_what_is_locked_stays_and_cannot_move_past_the_date(box):
    box.index.add("alpha", "1.0")
    box.index.add("tool", "1.0")
    tree = source_tree("built", build_requires=["tool"])
    del tree["PKG-INFO"]
    box.index.add_sdist("built", tree=tree)
    box.recipe(pip=["alpha", "built"])
    box.run("lock", "demo", "--portable")
    for name in ("alpha", "tool"):
        box.index.add(name, "2.0")
    add_dated(box, "beta", "1.0", 2019)
    box.recipe(pip=["alpha", "built", "beta"], exclude_newer=DATE)
    box.run("lock", "demo")
    box.run("lock", "demo", "--update", "beta")
    assert box.versions()["alpha"] == "1.0"
    box.run("lock", "demo", "--update", "alpha", code=3)
    assert "tool 2.0" in box.run("lock", "demo", "--update", code=3).stderr
    box.run("create", "demo", env={"ENVBUILD_CACHE_DIR": str(box.path / "cold")})


def test_a_mirror_serves_a_recipe_with_a_date(box):
    add_dated(box, "alpha", "1.0", 2019)
    add_dated(box, "alpha", "2.0", 2021)
    box.recipe(pip=["alpha"], exclude_newer=DATE)
    box.recipe("new", pip=["alpha"])
    box.run("lock", "demo", "new")
    box.run("mirror", box.lock_directory(), box.lock_directory("new"), "-o", box.path / "mirror")
    shutil.rmtree(box.workspace / "locks")
    box.run("lock", "demo", "new", "--offline", "--channels", box.path / "mirror/channels.yaml")
    assert (box.versions()["alpha"], box.versions("new")["alpha"]) == ("1.0", "2.0")
