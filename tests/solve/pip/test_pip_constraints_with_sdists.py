"""An sdist whose build tools conda also supplies, while conda's choices are in question."""

import pytest

from tests.solve.pip.test_pip_constraints import add_distribution
from tests.support.channel import source_tree


@pytest.mark.parametrize("states_needs", [True, False])
def test_an_sdist_is_no_obstacle_to_steering(box, states_needs):
    for version in ("1.26", "2.0"):
        add_distribution(box, "arrays", version)
    add_distribution(box, "builder", "3.0")
    add_distribution(box, "frames", "2.0", ["arrays", "builder"])
    box.index.add("builder", "3.0")
    tree = source_tree("pool", "1.0", ["helper"], build_requires=["builder"])
    if not states_needs:
        tree["PKG-INFO"] = "Metadata-Version: 1.0\nName: pool\nVersion: 1.0\n"
    box.index.add_sdist("pool", tree=tree)
    box.index.add("helper")
    box.index.add("trainer", "1.0", ["arrays<2", "workflow"])
    box.index.add("workflow", "1.0", ["pool"])
    # No channel has what this one needs, so `pool` is first built among conda's offers.
    box.index.add("trainer", "2.0", ["arrays<1"])
    box.recipe(dependencies=["frames"], pip=["trainer"])
    assert "warning" not in box.run("lock", "demo").stderr
    assert box.versions().items() >= {"arrays": "1.26", "pool": "1.0", "helper": "1.0"}.items()
