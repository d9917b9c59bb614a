"""What conda's specifications let an index or a spec say."""

import json

import pytest

import envbuild
from envbuild.knowledge.platforms import archspec_name
from envbuild.solve.conda.causes import MissingDependency, TargetLacks
from tests.support.channel import Channel

OLD, NEW = {"timestamp": 1_600_000_000_000}, {"timestamp": 1_750_000_000_000}


def edit_index(sandbox, **keys):
    file = sandbox.channel.path / "linux-64/repodata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


@pytest.fixture
def versions(sandbox, workspace):
    """Locks a recipe with these dependencies."""

    def lock(*dependencies, update=None, target=None, **keys):
        sandbox.recipe(dependencies=list(dependencies), **keys)
        (locked,) = workspace.lock("demo", target=target, **({"update": update} if update else {}))
        assert workspace.lock("demo", target=target, check=True)
        return sandbox.versions(variant=locked.variant)

    return lock


@pytest.mark.parametrize(
    ("arch", "cpu", "name"),
    [
        ("x86_64", "icelake-server", "icelake"),
        ("x86_64", "znver3", "zen3"),
        ("x86_64", "znver1", "zen"),
        ("x86_64", "skylake-avx512", "skylake_avx512"),
        ("x86_64", "emeraldrapids", "sapphirerapids"),
        ("x86_64", "x86-64", "x86_64"),
        ("x86_64", None, "x86_64"),
        ("ppc64le", "power9", "power9le"),
        ("aarch64", "neoverse-v1+crypto", "neoverse_v1"),
    ],
)
def test_a_cpu_gets_archspecs_name(arch, cpu, name):
    assert archspec_name(arch, cpu) == name


def test_the_targets_cpu_and_oldest_gpu_choose_builds(sandbox, versions):
    sandbox.channel.add("alpha", "1.0")
    sandbox.channel.add("alpha", "2.0", ["__archspec 1 icelake"])
    sandbox.channel.add("beta", "1.0", ["__cuda_arch >=8.0"])
    assert versions("alpha", target="intel-max") == {"alpha": "2.0"}
    assert versions("beta", target="x86-a100", cuda="12.2") == {"beta": "1.0"}
    sandbox.targets(mixed={"arch": "x86_64", "gpus": ["a100", "v100"]})
    with pytest.raises(envbuild.Unsatisfiable, match=r"the target has cuda_arch 7\.0") as refusal:
        versions("beta", target="mixed", cuda="12.2")
    assert isinstance(refusal.value.causes[0], TargetLacks)


def test_a_date_that_holds_a_package_back_is_named_and_can_be_waived(sandbox, versions, heard):
    sandbox.channel.add("openssl", "3.3", **OLD)
    sandbox.channel.add("openssl", "3.5", **NEW)
    sandbox.channel.add("numpy", "1.0", ["openssl"], **OLD)
    sandbox.channel.add("numpy", "2.0", ["openssl"], **NEW)
    dated = {"exclude_newer": "2024-06-01"}
    versions("numpy", **dated)
    with pytest.raises(envbuild.Unsatisfiable, match=r"(?s)2024-06-01.*except: \[openssl\]"):
        versions("numpy", update=["openssl>=3.5"], **dated)
    assert versions("numpy", update=["openssl"], **dated)["openssl"] == "3.3"
    assert (
        "openssl 3.5 needs openssl to be newer than exclude_newer (2024-06-01)" in heard.warnings[0]
    )
    waived = {"exclude_newer": {"date": "2024-06-01", "except": ["openssl"]}}
    expected = {"numpy": "1.0", "openssl": "3.5"}
    assert versions("numpy", update=["openssl"], **waived) == expected
    sandbox.channel.add("openssl", "3.6", **NEW)
    sandbox.channel.add("zlib", **OLD)
    assert versions("numpy", "zlib", **waived) == expected | {"zlib": "1.0"}
    assert sandbox.locked()["openssl"]["url"].endswith("/openssl-3.5-0.tar.bz2")
    sandbox.channel.add("libgcc", **NEW)
    sandbox.channel.add("openssl", "3.7", ["libgcc"], **NEW)
    assert versions("numpy", update=["openssl"], **waived)["openssl"] == "3.6"
    assert "except: [openssl, libgcc]" in heard.warnings[-1]
    assert versions("numpy", **dated)["openssl"] == "3.3"


def test_a_new_date_is_judged_by_when_the_channel_indexed_a_package(sandbox, versions):
    sandbox.channel.add("alpha", "1.0", **OLD)
    sandbox.channel.add("alpha", "2.0", indexed_timestamp=NEW["timestamp"], **OLD)
    assert versions("alpha") == {"alpha": "2.0"}
    assert versions("alpha", exclude_newer="2024-06-01") == {"alpha": "1.0"}


def test_a_dependency_that_exists_for_another_architecture_is_said_to(sandbox, versions):
    sandbox.channel.add("alpha", "1.0", ["blas >=1"])
    sandbox.channel.add("alpha", "2.0", ["blas >=2"])
    sandbox.channel.add("blas", "2.0", subdir="linux-ppc64le")
    with pytest.raises(envbuild.Unsatisfiable, match="it exists for linux-ppc64le") as refusal:
        versions("alpha")
    assert isinstance(refusal.value.causes[0], MissingDependency)


@pytest.mark.parametrize("spec", ["alpha[extras=[io]]", "wrapper"])
def test_what_an_extra_needs_stays_and_goes_with_it(sandbox, versions, spec):
    sandbox.channel.add("alpha", extra_depends={"io": ["gamma"], "other": ["absent"]})
    sandbox.channel.add("wrapper", depends=["alpha[extras=[io]]"])
    for name in ("gamma", "six"):
        sandbox.channel.add(name)
    assert "gamma" not in versions("alpha")
    assert "gamma" in versions(spec)
    assert "gamma" in versions(spec, "six")
    assert versions("alpha", "six").keys() == {"alpha", "six"}


def test_a_changed_extra_makes_the_lock_stale(sandbox, workspace, versions):
    sandbox.channel.add("alpha", extra_depends={"io": ["gamma"]})
    sandbox.channel.add("gamma")
    for old, new in (("alpha", "alpha[extras=[io]]"), ("alpha[extras=[io]]", "alpha")):
        versions(old)
        sandbox.recipe(dependencies=[new])
        with pytest.raises(envbuild.CheckFailed, match="extras of alpha"):
            workspace.lock("demo", check=True)


@pytest.mark.parametrize(
    ("when", "applies"),
    [
        ("__win", False),
        ("__unix", True),
        ("__win or gamma>=1", True),
        ("(__win or __unix) and gamma>=2", False),
        ("__linux and (absent or gamma>=1,<2)", True),
    ],
)
def test_a_conditional_dependency_counts_only_where_it_applies(sandbox, versions, when, applies):
    sandbox.channel.add("alpha", depends=[f'beta[version=">=2",when="{when}"]'])
    for name, version in (("beta", "1.0"), ("beta", "2.0"), ("gamma", "1.0")):
        sandbox.channel.add(name, version)
    assert "beta" in versions("alpha", "gamma", f"beta {2 if applies else 1}.0")
    assert ("beta" in sandbox.locked()["alpha"]["dependencies"]) == applies
    assert ("beta" in versions("gamma", "alpha")) == applies
    assert ("beta" in versions("gamma", f'beta[when="{when}"]')) == applies


def test_flags_choose_a_build_and_keep_it(sandbox, versions):
    sandbox.channel.add("fl", "1.0", flags=["cuda"])
    sandbox.channel.add("fl", "2.0")
    sandbox.channel.add("six")
    assert versions("fl") == {"fl": "2.0"}
    assert versions("fl[flags=[cuda]]") == {"fl": "1.0"}
    sandbox.channel.add("fl", "1.1", flags=["cuda"])
    assert versions("fl[flags=[cuda]]", "six")["fl"] == "1.0"


@pytest.mark.parametrize("base", ["../../pool/", "../files/", "URL/pool/"])
def test_a_relock_moves_nothing_that_an_index_keeps_elsewhere(sandbox, versions, base):
    info = {"subdir": "linux-64", "base_url": base.replace("URL", sandbox.server.url)}
    sandbox.channel.add("alpha", "1.0")
    edit_index(sandbox, info=info, repodata_version=2)
    versions("main::alpha")
    before = sandbox.locked()["alpha"]
    sandbox.channel.add("alpha", "2.0")
    sandbox.channel.add("six")
    edit_index(sandbox, info=info, repodata_version=2)
    versions("main::alpha", "six")
    assert sandbox.locked()["alpha"] == before


@pytest.mark.parametrize(
    ("spec", "version"),
    [
        ("alpha=>1.2.3", "2.0"),
        ("alpha =<2", "1.2.3.1"),
        ("alpha===1.2.3", "1.2.3"),
        ("main::alpha===1.2.3", "1.2.3"),
        ("alpha[channel=defaults]", "0.5"),
        ("alpha[version='<0.5', channel='defaults']", "0.4"),
        ("alpha[channel=defaults, version='<0.5']", "0.4"),
    ],
)
def test_specs_are_read_as_conda_reads_them(sandbox, versions, spec, version):
    for each in ("1.2.3", "1.2.3.1", "2.0"):
        sandbox.channel.add("alpha", each)
    defaults = Channel(sandbox.served / "defaults")
    for each in ("0.4", "0.5"):
        defaults.add("alpha", each)
    assert versions(spec) == {"alpha": version}


def test_a_file_url_may_lack_its_third_slash(sandbox, versions):
    sandbox.channel.add("alpha")
    assert versions("alpha", channels=[f"file:/{sandbox.channel.path}"]) == {"alpha": "1.0"}


def test_a_version_with_an_unreadable_dependency_is_not_passed_over_in_silence(
    sandbox, versions, heard
):
    sandbox.channel.add("top", "1.0")
    sandbox.channel.add("top", "2.0", ["alpha 3.4.*+aws"])
    sandbox.channel.add("alpha", "3.4.1+aws")
    versions("top <2")
    assert heard.warnings == []
    assert versions("top", update=True) == {"top": "1.0"}
    assert "top 2.0 was passed over" in heard.warnings[0]
    assert "`alpha 3.4.*+aws`" in heard.warnings[0]


def test_a_locked_package_that_was_removed_stays_with_a_warning(sandbox, versions, heard):
    for name, version in (("alpha", "1.0"), ("alpha", "2.0"), ("six", "1.0")):
        sandbox.channel.add(name, version)
    versions("alpha")
    edit_index(sandbox, removed=["alpha-2.0-0.tar.bz2"])
    assert versions("alpha", "six")["alpha"] == "2.0"
    assert ["alpha 2.0" in warning and "removed" in warning for warning in heard.warnings] == [True]
    assert versions("alpha", "six", update=["alpha"])["alpha"] == "1.0"


def test_a_specs_channel_may_name_the_platform(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["main/linux-64::alpha"])
    sandbox.run("lock", "demo", "--arch", "x86_64")
    assert sandbox.versions() == {"alpha": "1.0"}
    assert "another platform" in sandbox.run("lock", "demo", "--arch", "ppc64le", code=3).stderr
