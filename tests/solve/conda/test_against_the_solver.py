"""envbuild gathers a solve's records itself. py-rattler, reading the channels, must agree."""

import random

import pytest
import rattler
from rattler.exceptions import SolverError

from envbuild.errors import Unsatisfiable
from envbuild.util.rattler_async import plain_client, run_coroutine
from tests.support.channel import Channel

NAMES = [f"p{number}" for number in range(9)]
CONDITIONS = ["", "", "", " >=2", " <3", " 2.*"]


def fill(channel, chance, random):
    """Some names end up in one channel, and others in several."""
    for position, name in enumerate(NAMES):
        for version in random.sample("123", 2) if random.random() < chance else ():
            for build in random.sample("ab", random.randint(1, 2)):
                later = NAMES[position + 1 :]
                needs = random.sample(later, min(len(later), random.randint(0, 2)))
                depends = [need + random.choice(CONDITIONS) for need in needs]
                subdir = "noarch" if position % 3 == 0 else "linux-64"
                channel.add(name, version, depends, build=build, subdir=subdir)


def by_the_solver(channels, specs):
    solving = rattler.solve(
        [channel.path.as_uri() for channel in channels],
        specs,
        rattler.Gateway(cache_dir=channels[0].path.parent / "cache", client=plain_client()),
        ["linux-64", "noarch"],
        channel_priority=rattler.ChannelPriority.Flexible,
    )
    try:
        return {tuple(record.url.split("/")[-3:]) for record in run_coroutine(solving)}
    except SolverError:
        return None


@pytest.mark.parametrize("seed", range(6))
def test_several_channels_give_the_solvers_own_answer(sandbox, workspace, seed):
    chooser = random.Random(seed)
    channels = [Channel(sandbox.served / name) for name in ("first", "second", "third")]
    for channel, chance in zip(channels, (0.3, 0.4, 0.9), strict=True):
        fill(channel, chance, chooser)
    solved = 0
    for number in range(12):
        specs = sorted(name + chooser.choice(CONDITIONS) for name in chooser.sample(NAMES, 2))
        sandbox.recipe(f"r{number}", channels=[str(c.path) for c in channels], dependencies=specs)
        if (expected := by_the_solver(channels, specs)) is None:
            with pytest.raises(Unsatisfiable):
                workspace.lock(f"r{number}")
            continue
        workspace.lock(f"r{number}")
        locked = sandbox.locked(f"r{number}").values()
        assert {tuple(entry["url"].split("/")[-3:]) for entry in locked} == expected, specs
        solved += 1
    assert solved


def test_a_requirement_that_does_not_apply_rules_out_nothing(sandbox, workspace):
    sandbox.channel.add("alpha", depends=["beta 1.*"])
    sandbox.channel.add("beta", "1.0", ["gamma"])
    sandbox.channel.add("beta", "2.0")
    sandbox.channel.add("gamma")
    sandbox.recipe(dependencies=["alpha", 'beta[version=">=2",when="__win"]'])
    workspace.lock("demo")
    assert sandbox.versions() == {"alpha": "1.0", "beta": "1.0", "gamma": "1.0"}
