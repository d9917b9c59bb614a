"""A framework that a recipe names is in its lock, whatever its build depends on."""

import pytest

import envbuild
from tests.support.announced import ANNOUNCED, POWER, add_companions, add_contents, add_osu_release
from tests.support.channel import Channel

RELEASE = ANNOUNCED["1.10.0"]._replace(arches=POWER, pythons=("3.10",))
WITH_HOROVOD = RELEASE._replace(versions=RELEASE.versions | {"horovod": "0.28.0"})
ON_POWER = {"subdir": "linux-ppc64le"}


@pytest.fixture(autouse=True)
def companions(sandbox):
    return add_companions(sandbox.served)


@pytest.fixture
def lock(sandbox, workspace):
    """Locks a recipe that names these frameworks, and returns each package's file."""

    def locking(*frameworks, **options):
        sandbox.recipe(opence="1.10.0", channels=["defaults"], frameworks=list(frameworks))
        (locked,) = workspace.lock("demo", arch="ppc64le", **options)
        entries = sandbox.locked("demo", locked.variant)
        return {name: entry["url"].rpartition("/")[2] for name, entry in entries.items()}

    return locking


@pytest.mark.parametrize("cuda", ["11.8", "12.2"])
@pytest.mark.parametrize("names_cuda", [False, True])
def test_deepspeed_is_the_build_for_the_variants_cuda(sandbox, lock, cuda, names_cuda):
    add_osu_release(sandbox.served, "1.10.0", RELEASE._replace(deepspeed_names_cuda=names_cuda))
    files = lock("pytorch", "deepspeed", cuda=cuda)
    assert files["deepspeed"] == f"deepspeed-0.10.0-cuda{cuda}_py310_1.tar.bz2"


@pytest.mark.parametrize("bare", [False, True])
def test_deepspeed_whose_build_string_says_nothing_follows_pytorch(sandbox, workspace, lock, bare):
    contents = RELEASE._replace(opaque=True, bare=bare, cudas=("12.2", "none"))
    add_contents(Channel(sandbox.served / "mit"), contents)
    assert {"deepspeed", "pytorch", "cudatoolkit"} <= lock("deepspeed").keys()
    (release,) = workspace.releases("1.10.0", source="mit", arch="ppc64le")
    assert [build.cuda for build in release.builds if "deepspeed" in build.frameworks] == ["12.2"]


@pytest.mark.parametrize("needs", ["pytorch", "pytorch-base", "tensorflow 2.13.*", "nccl", "glue"])
def test_a_build_is_judged_by_what_it_needs(sandbox, lock, needs):
    channel = add_osu_release(sandbox.served, "1.10.0", RELEASE._replace(cudas=("12.2", "none")))
    channel.add("magma", depends=["cudatoolkit 12.2.*"], **ON_POWER)
    channel.add("glue", depends=["magma", "glue"], **ON_POWER)
    channel.add("horovod", "0.28.0", ["python 3.10.*", needs], build="h1", **ON_POWER)
    files = lock("pytorch", "horovod")
    assert files["horovod"] == "horovod-0.28.0-h1.tar.bz2"
    assert files["cudatoolkit"].startswith("cudatoolkit-12.2")
    if needs == "pytorch-base":
        assert "cudatoolkit" not in lock("pytorch", "horovod", cuda="none")
    else:
        with pytest.raises(envbuild.Unsatisfiable, match="names horovod"):
            lock("pytorch", "horovod", cuda="none")


@pytest.mark.parametrize("cpu_build", ["cpu_py310_0", "h0"])
def test_outside_open_ce_a_cuda_build_wins_over_its_cpu_twin(sandbox, cpu_build):
    add = sandbox.channel.add
    add("cudatoolkit", "11.8.0")
    add("pytorch", "2.0", build="h1")
    add("pytorch", "2.0", ["cudatoolkit 11.8.*"], build="h2")
    add("deepspeed", "0.14", ["pytorch"], build=cpu_build, build_number=9)
    add("deepspeed", "0.14", ["pytorch", "cudatoolkit 11.8.*"], build="h3")
    add("horovod", "0.28", ["pytorch"], build="h4")
    sandbox.recipe(cuda=["11.8", "none"], frameworks=["deepspeed", "horovod"])
    sandbox.run("lock", "demo", "--all")
    for variant, builds in {"*11.8": ("h2", "h3", "h4"), "*cpu": ("h1", cpu_build, "h4")}.items():
        locked = sandbox.locked(variant=variant)
        for name, build in zip(("pytorch", "deepspeed", "horovod"), builds, strict=True):
            assert locked[name]["url"].endswith(f"-{build}.tar.bz2")


@pytest.mark.parametrize(
    ("frameworks", "options", "said"),
    [
        ("[pytorch, horovod]", [], "names horovod, and osu/1.10.0 has no CUDA 11.8 build"),
        ("[horovod]", [], "osu cannot supply"),
        ("[pytorch, deepspeed]", ["--cuda", "none"], "names deepspeed, and osu/1.10.0 has no CPU"),
        ("[tensorflow, pytorch, horovod]", ["--python", "3.10", "--cuda", "12.2"], "names horovod"),
    ],
)
def test_a_named_framework_that_the_channel_lacks_fails(sandbox, frameworks, options, said):
    add_osu_release(sandbox.served, "1.10.0", RELEASE)
    sandbox.write("recipes/parent.yaml", f"extends: opence-1.10.0\nframeworks: {frameworks}")
    sandbox.write("recipes/demo.yaml", "extends: parent")
    assert said in sandbox.run("lock", "demo", "--arch", "ppc64le", *options, code=3).stderr
    assert not (sandbox.workspace / "locks").exists()


def test_only_variants_with_every_named_framework_are_taken(sandbox, workspace, lock):
    channel = add_osu_release(sandbox.served, "1.10.0", RELEASE)
    add_contents(channel, WITH_HOROVOD._replace(cudas=("12.2",)))
    assert "cuda12.2" in lock("pytorch", "horovod")["horovod"]
    made = workspace.lock("demo", arch="ppc64le", all_variants=True)
    assert [each.variant for each in made] == ["linux-ppc64le-py3.10-cuda12.2"]


def test_a_framework_with_only_a_cpu_build_does_not_cost_the_gpus(sandbox, lock):
    channel = add_osu_release(sandbox.served, "1.10.0", RELEASE)
    add_contents(channel, WITH_HOROVOD._replace(cudas=("none",), cpu_horovod=True))
    with pytest.raises(envbuild.Unsatisfiable, match="names horovod") as refusal:
        lock("pytorch", "horovod")
    assert "--cuda none" in refusal.value.hint


def test_a_lock_without_a_named_framework_is_stale(sandbox, workspace, lock):
    channel = add_osu_release(sandbox.served, "1.10.0", RELEASE)
    sandbox.recipe(opence="1.10.0", channels=["defaults"])
    workspace.lock("demo", arch="ppc64le")
    named = ("tensorflow", "pytorch", "horovod")  # The defaults, so the stored stack is the same.
    with pytest.raises(envbuild.CheckFailed, match="names horovod, which the lock lacks"):
        lock(*named, check=True)
    with pytest.raises(envbuild.Unsatisfiable, match="names horovod"):
        lock(*named)
    add_contents(channel, WITH_HOROVOD)
    assert "horovod" in lock(*named)
    assert workspace.lock(check=True)[0].status == "fresh"


@pytest.mark.parametrize(("cuda", "build"), [("11.8", "cuda11.8"), ("none", "cpu")])
@pytest.mark.parametrize("preferred", ["cuda11.8", "cpu"])
def test_open_mpi_is_of_the_variants_kind(sandbox, lock, cuda, build, preferred):
    channel = add_osu_release(sandbox.served, "1.10.0", WITH_HOROVOD._replace(cpu_horovod=True))
    needs = [] if preferred == "cpu" else ["cudatoolkit 11.8.*"]
    channel.add("openmpi", "4.1.1", needs, build=f"{preferred}_9", build_number=9, **ON_POWER)
    assert lock("pytorch", "horovod", cuda=cuda)["openmpi"].startswith(f"openmpi-4.1.1-{build}_")
