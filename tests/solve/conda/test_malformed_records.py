"""A channel's malformed record is named and passed over, and the rest of the channel works."""

import re

import pytest

import envbuild
from tests.support.announced import ANNOUNCED, POWER, add_companions, add_osu_release

SPECS = ["", " ", ">=1", "*", "::", "[", "beta >=>1", "\0", "é", "#x", "main::", 'beta[when="("]']
FAULTS = [
    *({key: [spec]} for key in ("depends", "constrains") for spec in SPECS),
    {"extra_depends": {"more": [""]}},
    {"depends": [5]},
    {"depends": "beta"},
    {"version": ""},
    {"version": 2},
    {"build_number": "one"},
    {"timestamp": 10**18},
    {"sha256": "xyz"},
    {"size": -1},
    {"license": 5},
]


def publish(sandbox, fault):
    channel = sandbox.channel
    channel.records["linux-64"][channel.add("alpha", "2.0").name] |= fault
    channel.publish("linux-64")


@pytest.mark.parametrize("fault", FAULTS, ids=ascii)
def test_the_newest_record_is_passed_over(sandbox, workspace, heard, fault):
    sandbox.channel.add("alpha", "1.0")
    sandbox.channel.add("beta", depends=["alpha"])
    publish(sandbox, fault)
    sandbox.recipe(dependencies=["beta"])
    workspace.lock("demo")
    assert sandbox.versions()["alpha"] == "1.0"
    (warning,) = heard.warnings
    assert re.match(r"alpha.2\.0\S* was passed over", warning)


@pytest.mark.parametrize("fault", FAULTS, ids=ascii)
def test_the_only_record_is_named(sandbox, workspace, heard, fault):
    sandbox.channel.add("beta", depends=["alpha"])
    publish(sandbox, fault)
    sandbox.recipe(dependencies=["beta"])
    with pytest.raises(envbuild.Unsatisfiable) as refusal:
        workspace.lock("demo")
    assert re.search(r"alpha.2\.0", f"{refusal.value} {heard.warnings}")


@pytest.mark.parametrize("spec", SPECS, ids=ascii)
def test_an_open_ce_release_with_such_a_framework_locks(sandbox, workspace, spec):
    add_companions(sandbox.served)
    contents = ANNOUNCED["1.2.2"]._replace(arches=POWER, pythons=("3.8",))
    channel = add_osu_release(sandbox.served, "1.2.2", contents)
    for name in ("pytorch", "horovod"):
        channel.add(name, "8.0", [spec, "python 3.8.*", "nccl"], subdir="linux-ppc64le")
    workspace.lock("opence-1.2.2", arch="ppc64le")
    assert sandbox.versions("opence-1.2.2")["pytorch"] == "1.7.1"
