import pytest

from envbuild.config.workspace import WorkspaceFiles, bundled_directory
from tests.support.rehearsal import RECIPES, Rehearsal

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    return Rehearsal(tmp_path_factory.mktemp("rehearsal"))


def test_every_bundled_recipe_is_rehearsed_or_has_a_real_lock(tmp_path):
    locked = {path.name for path in (bundled_directory() / "locks").iterdir()}
    assert set(WorkspaceFiles(directory=tmp_path).recipes.names()) <= locked | set(RECIPES)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_bundled_recipe_locks_installs_and_activates(rehearsal, recipe):
    assert rehearsal.run(recipe)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_they_do_so_on_channels_that_differ(tmp_path, seed):
    rehearsal = Rehearsal(tmp_path, seed)
    assert all(map(rehearsal.run, RECIPES))
