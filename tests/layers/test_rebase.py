"""A layer while its base is republished, deprecated, retired and collected."""

import shutil

import pytest

pytestmark = pytest.mark.thorough


def test_it_outlives_a_republish_and_a_gc_and_moves_only_when_told(site, sandbox):
    site.extend("--conda", "tool")
    first = site.base
    assert site.shell("tool").stderr == ""
    site.publish_next()
    sandbox.channel.add("tool", "2.0")
    assert f"the layer {site.layer}" in sandbox.run("gc", "--keep", "1").stdout
    done = site.shell("tool")
    assert done.stdout == "one\n"
    assert f"has moved on; to follow it, run: envbuild extend {site.layer} --rebase" in done.stderr
    assert site.extend("--conda", "extra")["base"] == str(first)

    result = sandbox.json("extend", site.layer, "--rebase")
    assert (result["base"], result["changes"]) == (str(site.base), [])
    assert site.shell("tool 2>&1").stdout == "two\n"
    sandbox.run("gc", "--keep", "1")
    assert not first.exists()


def test_a_job_script_keeps_its_generation_of_the_layer_and_of_the_base(site, sandbox):
    site.extend("--conda", "tool")
    first, named = site.base, (site.layer / "current").resolve()
    assert f"ENVBUILD_PREFIX={named}" in sandbox.run("job", site.layer, "--", "tool").stdout
    site.publish_next()
    sandbox.run("extend", site.layer, "--rebase")
    sandbox.run("extend", site.layer, "--conda", "extra")
    sandbox.run("gc", "--keep", "1")
    assert first.exists() and site.shell("tool", named).stdout == "one\n"


def test_a_lost_base_is_named_with_the_command_that_mends_it(site, sandbox):
    site.extend("--conda", "tool")
    first = site.base
    site.publish_next()
    shutil.rmtree(first)
    done = site.shell("tool")
    assert done.returncode and f"envbuild extend {site.layer} --rebase" in done.stderr
    assert "--rebase" in sandbox.run("extend", site.layer, "--conda", "extra", code=3).stderr
    assert "--rebase" in sandbox.run("verify", site.layer, code=1).stdout
    assert "--rebase" in sandbox.run("job", site.layer, "--", "tool", code=2).stderr
    sandbox.run("extend", site.layer, "--rebase")
    assert site.shell("tool").stdout == "two\n"


def test_its_user_hears_of_a_deprecation_and_of_a_retirement(site, sandbox):
    site.extend()
    site.publish(end_of_life='use "science/2" from März; $(touch ran)')
    sandbox.env["LANG"] = "C.UTF-8"
    assert 'is deprecated: use "science/2" from März; $(touch ran)\n' in site.shell("true").stderr
    sandbox.run("retire", "demo")
    done = site.shell("core")
    assert done.stdout == "core 1\n" and "is retired" in done.stderr
    assert "no longer published" in sandbox.run("extend", site.layer, "--rebase", code=3).stderr


def test_another_stack_takes_a_rebase(site, sandbox):
    site.extend("--conda", "extra")
    sandbox.recipe("other", dependencies=["core", "extra"])
    sandbox.run("create", "other")
    assert "add --rebase" in sandbox.run("extend", "other", site.layer, code=2).stderr
    result = sandbox.json("extend", "other", site.layer, "--rebase")
    assert result["base"] == str(sandbox.current("other"))
    assert [(change["name"], change["kind"]) for change in result["changes"]] == [
        ("extra", "removed")
    ]
