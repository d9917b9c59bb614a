"""pip's needs and conda's choices."""

import pytest

from tests.support.channel import site_packages

pytestmark = pytest.mark.thorough


def add_distribution(box, name, version, depends=(), *, stated=None, metadata=""):
    info = f"{site_packages()}/{name}-{stated or version}.dist-info/METADATA"
    text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {stated or version}\n{metadata}"
    box.channel.add(name, version, ["python", *depends], files={info: text})


@pytest.fixture
def arrays(box):
    """conda's `frames` needs `arrays`, which the Python index does not have."""
    for version in ("1.20", "1.25", "1.26", "2.0"):
        add_distribution(box, "arrays", version)
    add_distribution(box, "frames", "2.0", ["arrays >=1.25"])
    box.index.add("trainer", "2.15", ["arrays>=1.23,<2"])
    return box


def test_a_need_of_pip_lowers_what_conda_chose_unasked(arrays):
    arrays.recipe(dependencies=["frames"], pip=["trainer==2.15"])
    assert "arrays 1.26, not 2.0" in arrays.run("lock", "demo").stderr
    assert (arrays.versions()["arrays"], arrays.locked()["arrays"]["manager"]) == ("1.26", "conda")
    assert "trainer 2.15 needs arrays<2,>=1.23" in arrays.run("why", "demo", "arrays").stdout
    why = arrays.json("why", "demo", "arrays")
    assert ["trainer 2.15", "arrays 1.26"] in why["chains"]
    assert why["limits"] == [{"package": "trainer 2.15", "requirement": "arrays<2,>=1.23"}]
    for update in (["--update"], ["--update", "arrays"]):
        assert arrays.json("lock", "demo", *update)["locks"][0]["status"] == "unchanged"
    arrays.run("lock", "demo", "--update", "arrays>=2", code=3)


def test_pip_packages_agree_on_one_version_that_conda_can_reach(arrays):
    arrays.index.add("trainer", "1.0", ["arrays"])
    arrays.index.add("trainer", "3.0", ["arrays<1.21"])  # frames cannot follow.
    arrays.index.add("stats", "1.0", ["arrays"])
    arrays.index.add("stats", "2.0", ["arrays>=2"])
    arrays.recipe(dependencies=["frames"], pip=["trainer>=2", "stats"])
    arrays.run("lock", "demo")
    assert (
        arrays.versions().items() >= {"trainer": "2.15", "stats": "1.0", "arrays": "1.26"}.items()
    )


def test_an_existing_lock_moves_no_more_than_it_must(arrays):
    add_distribution(arrays, "other", "1.0")
    arrays.index.add("tool", "1.0", ["arrays"])
    arrays.index.add("tool", "2.0", ["arrays<2"])
    arrays.recipe(dependencies=["frames", "other"])
    arrays.run("lock", "demo")
    add_distribution(arrays, "other", "2.0")
    add_distribution(arrays, "frames", "3.0", ["arrays"])
    for pip, changed in ((["tool"], {"tool"}), (["tool", "trainer"], {"arrays", "trainer"})):
        arrays.recipe(dependencies=["frames", "other"], pip=pip)
        assert {c["name"] for c in arrays.json("lock", "demo")["locks"][0]["changes"]} == changed


def test_a_locked_package_is_raised_for_a_new_pin(arrays):
    arrays.recipe(dependencies=["frames"], pip=["trainer"])
    arrays.run("lock", "demo")
    arrays.recipe(dependencies=["frames"], pip=["arrays>=2"])
    arrays.run("lock", "demo")
    assert arrays.versions()["arrays"] == "2.0"


def test_the_recipes_pins_are_the_limit(arrays):
    add_distribution(arrays, "frames", "3.0", ["arrays >=2"])
    arrays.recipe(dependencies=["frames=3"], pip=["trainer"])
    assert "conda supplies arrays 2.0" in arrays.run("lock", "demo", code=3).stderr
    arrays.recipe(dependencies=["frames"], pip=["trainer"])
    arrays.run("lock", "demo")
    assert (arrays.versions()["frames"], arrays.versions()["arrays"]) == ("2.0", "1.26")


@pytest.mark.parametrize("line", ["alpha[io]", "user"])
def test_an_extra_of_condas_package_is_locked(box, line):
    needs = ['gamma; extra == "io"', 'delta; extra == "plot"', "absent"]
    add_distribution(box, "alpha", "1.0", metadata="".join(f"Requires-Dist: {n}\n" for n in needs))
    box.index.add("user", "1.0", ["alpha[io]"])
    box.index.add("gamma")
    box.recipe(dependencies=["alpha"], pip=[line])
    assert "adds nothing" not in box.run("lock", "demo").stderr
    assert box.versions().keys() - {"user"} == {"python", "alpha", "gamma"}
    assert "alpha 1.0 -> gamma 1.0" in box.run("why", "demo", "gamma").stdout
    box.recipe(dependencies=["alpha>=1"], pip=[line])
    box.run("lock", "demo", "--check")


@pytest.mark.parametrize("stated", ["0.1.dev1+g12ab", "0.0.0", "2.0a0", "1.9"])
def test_a_misstated_version_counts_as_condas(box, stated):
    add_distribution(box, "alpha", "2.0", stated=stated)
    box.index.add("beta", "1.0", ["alpha>=2"])
    box.recipe(dependencies=["alpha"], pip=["beta"])
    box.run("lock", "demo")
    assert box.locked()["alpha"]["manager"] == "conda"


def test_with_no_python_named_one_that_has_the_wheels_is_taken(box):
    for version in ("3.8.0", "3.9.0", "3.10.0"):
        box.channel.add_python(version)
    box.index.add_sdist("old")
    box.index.add_sdist("never")
    box.index.add("user", "1.0", ["old"])
    for abi in ("cp38", "cp39"):
        box.index.add("old", tag=f"{abi}-{abi}-manylinux2014_x86_64")
    for name, pip in (("direct", ["old==1.0", "never"]), ("indirect", ["user"])):
        box.recipe(name, pip=pip)
        assert "took Python 3.9" in box.run("lock", name).stderr
        assert "cp39" in box.locked(name)["old"]["url"]
    box.recipe("newest", pip=["never"])
    box.recipe("named", python="3.11", pip=["old"])
    for name in ("newest", "named"):
        box.run("lock", name)
        assert box.versions(name)["python"] == "3.11.0"
