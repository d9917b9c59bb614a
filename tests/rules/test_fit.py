"""Which variants and packages a target gets."""

import platform

import pytest

import envbuild


@pytest.fixture
def lock_for(sandbox, workspace):
    """Locks `alpha` for a target with the given keys, and returns the variants."""
    for subdir in ("linux-64", "linux-ppc64le"):
        sandbox.channel.add("alpha", subdir=subdir)

    def lock(target, cudas=("none",), **options):
        sandbox.targets(ours={"arch": "x86_64"} | target)
        sandbox.recipe(dependencies=["alpha"], cuda=list(cudas))
        return [locked.variant for locked in workspace.lock("demo", target="ours", **options)]

    return lock


def test_the_default_is_the_first_cuda_that_the_driver_runs(lock_for):
    target, cudas = {"cuda_driver": "11.4"}, ["12.2", "11.8", "none"]
    assert lock_for(target, cudas) == ["ours-cuda11.8"]
    assert lock_for(target, cudas, all_variants=True) == ["ours-cuda11.8", "ours-cpu"]


@pytest.mark.parametrize("options", [{}, {"cuda": "12.2"}], ids=["by default", "on request"])
def test_a_cuda_beyond_the_driver_is_refused(sandbox, lock_for, options):
    with pytest.raises(envbuild.Unsatisfiable, match="driver"):
        lock_for({"cuda_driver": "11.8"}, ["12.2"], **options)
    assert not (sandbox.workspace / "locks").exists()


def test_a_patch_version_is_not_beyond_its_driver(lock_for, heard):
    assert lock_for({"cuda_driver": "10.2"}, ["10.2.89"]) == ["ours-cuda10.2.89"]
    assert heard.warnings == []


def test_a_target_with_no_gpu_gets_the_cpu_variant_or_a_warning(lock_for, heard):
    assert lock_for({"gpus": []}, ["11.8", "none"]) == ["ours-cpu"]
    assert lock_for({}, ["11.8", "none"]) == ["ours-cuda11.8"]
    assert heard.warnings == []
    lock_for({"gpus": []}, ["11.8", "none"], cuda="11.8")
    assert "no NVIDIA GPU" in heard.warnings[0]


def test_an_architecture_that_the_target_or_the_recipe_rules_out_is_refused(
    sandbox, workspace, lock_for
):
    with pytest.raises(envbuild.BadInput, match="x86_64"):
        lock_for({}, arch="ppc64le")
    sandbox.recipe(dependencies=["alpha"], arch="ppc64le")
    with pytest.raises(envbuild.BadInput, match="x86_64"):
        workspace.lock("demo", target="ours")


@pytest.mark.parametrize(
    ("need", "enough", "too_little"),
    [
        ("__glibc >=2.28", ({},), ({"glibc": "2.17"},)),
        ("__linux >=4", ({},), ({"glibc": "2.17"},)),
        ("__cuda", ({}, ["11.8"]), ({"cuda_driver": "12.2"},)),
        ("__cuda >=12", ({"cuda_driver": "12.2"}, ["11.8"]), ({"cuda_driver": "11.8"}, ["11.8"])),
        ("__archspec 1 x86_64_v3", ({"cpu": "x86-64-v3"},), ({"cpu": "x86-64-v2"},)),
        (
            "__archspec 1 power9le",
            ({"arch": "ppc64le", "cpu": "power9"},),
            ({"arch": "ppc64le", "cpu": "power8"},),
        ),
    ],
)
def test_a_build_goes_only_to_a_target_that_meets_its_need(
    sandbox, lock_for, need, enough, too_little
):
    for subdir in ("linux-64", "linux-ppc64le"):
        sandbox.channel.add("alpha", "2.0", [need], subdir=subdir)
    for arguments, version in ((too_little, "1.0"), (enough, "2.0")):
        (variant,) = lock_for(*arguments, update=True)
        assert sandbox.versions(variant=variant)["alpha"] == version


def test_a_lock_for_this_hosts_own_glibc_installs_here(workspace, lock_for):
    lock_for({"glibc": platform.libc_ver()[1]})
    assert workspace.create("demo", target="ours", verify=False).status == "created"
