"""No route installs a lock that is behind its recipe."""

import shutil

import pytest

from envbuild import BadInput, CheckFailed
from tests.publish.site import Site, snapshot

LOCK = "locks/a/linux-64-cpu"
ROUTES = {
    "sync": lambda api: api.sync(),
    "sync --check": lambda api: api.sync(check=True),
    "sync --no-publish": lambda api: api.sync(publish=False, verify=False),
    "create": lambda api: api.create(),
    "create --locked": lambda api: api.create(locked=True),
    "create NAME": lambda api: api.create("a"),
    "create DIRECTORY": lambda api: api.create(LOCK),
    "create FILE": lambda api: api.create(f"{LOCK}/conda-lock.yml"),
    "create COPY": lambda api: api.create(
        shutil.copytree(api.directory / LOCK, api.directory / "c")
    ),
    "create --prefix": lambda api: api.create(LOCK, prefix=api.directory / "debug"),
    "image": lambda api: api.image(LOCK, format="tar", output=api.directory / "a.tar"),
}


@pytest.fixture
def site(sandbox):
    site = Site(sandbox)
    site.stack("a")
    site.sync()
    return site


@pytest.mark.parametrize("route", ROUTES)
def test_an_edited_recipe_stops_every_route(site, route):
    site.recipe("a", activation={"env": {"A": "b"}})
    before = snapshot(site.root)
    with pytest.raises(CheckFailed, match="stale: `activation` has changed") as failure:
        ROUTES[route](site.api)
    assert (failure.value.hint, snapshot(site.root)) == ("run `envbuild lock a`", before)


def test_a_recipe_that_cannot_be_read_proves_no_lock_fresh(site):
    site.box.write("recipes/a.yaml", "colour: red\n")
    with pytest.raises(BadInput, match="colour"):
        site.api.create(LOCK)


def test_words_a_generations_own_lock_and_a_lock_with_no_recipe_still_install(site):
    site.recipe("a", description="new words")
    assert site.sync() == {"a": "modules"}
    site.recipe("a", "2")
    assert site.api.create(site.box.current("a")).status == "unchanged"
    (site.box.workspace / "recipes/a.yaml").unlink()
    assert site.api.create(LOCK, rebuild=True).status == "created"
    with pytest.raises(CheckFailed, match="recipe no longer exists"):
        site.api.lock(check=True)


def test_another_sites_lock_is_not_judged_by_a_bundled_recipe_of_its_name(site):
    site.box.recipe("quickstart", dependencies=["a"])
    (locked,) = site.api.lock("quickstart")
    brought = shutil.move(locked.path, site.box.path / "brought")
    (site.box.workspace / "recipes/quickstart.yaml").unlink()
    assert site.api.create(brought).status == "created"
