"""Solving beside what is given: the cluster's MPI and CUDA, and a base's packages."""

from contextlib import closing
from dataclasses import replace

import pytest

import envbuild
from envbuild.lock.stored import StoredLock
from envbuild.model.externals import External, external_cuda, external_mpi
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.causes import Clash
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import CondaRequest, solve_conda
from tests.support.announced import ANNOUNCED, add_companions, add_osu_release

MPICH = {"kind": "mpich", "version": "4.2", "prefix": "/sw/mpich"}


@pytest.fixture
def lock(sandbox, workspace):
    def locking(externals, **keys):
        sandbox.targets(ours={"arch": "x86_64", "externals": externals})
        sandbox.recipe(**{"uses": list(externals)} | keys)
        (locked,) = workspace.lock("demo", target="ours")
        entries = sandbox.locked(variant=locked.variant)
        return {name: entry["url"].rpartition("/")[2] for name, entry in entries.items()}

    return locking


@pytest.fixture
def mpis(sandbox):
    for name, version in (("mpich", "4.1.2"), ("mpich", "4.2.3"), ("mpich", "4.3.0")):
        sandbox.channel.add(name, version, build="h1_100", build_number=100)
        sandbox.channel.add(name, version, build="external_0", track_features="mpich_external")
    sandbox.channel.add("openmpi", "5.0")
    sandbox.channel.add("mpi4py", depends=["mpich >=4"], build="mpich")
    sandbox.channel.add("mpi4py", depends=["openmpi"], build="openmpi", build_number=1)


def test_externals_are_told_by_kind_or_name():
    cuda, mpi = External("toolkit", kind="cuda"), External("mpi", module="OpenMPI/4.1")
    others = [External("lustre", prefix="/usr"), External("fftw", module="openmpi/fftw")]
    assert (external_mpi([*others, mpi]), external_cuda([*others, cuda])) == (mpi, cuda)
    assert mpi.mpi_implementation == "openmpi"
    assert (others[0].bin_dirs, External("a", prefix="/sw").bin_dirs) == ((), ("/sw/bin",))


@pytest.mark.parametrize(
    ("site", "version"),
    [({}, "4.2.3"), ({"version": "4.9"}, "4.3.0"), ({"kind": "mvapich2", "version": "2"}, "4.3.0")],
)
def test_an_external_mpi_gets_the_empty_build_of_its_kind(lock, mpis, heard, site, version):
    assert lock({"mpi": MPICH | site}, dependencies=["mpi4py"]) == {
        "mpi4py": "mpi4py-1.0-mpich.tar.bz2",
        "mpich": f"mpich-{version}-external_0.tar.bz2",
    }
    assert heard.warnings == []


def test_a_second_mpi_is_refused_until_the_recipe_asks_for_it(lock, mpis, heard):
    site = {"mpi": MPICH | {"kind": "openmpi"}}
    with pytest.raises(envbuild.Unsatisfiable, match="mpi4py would bring openmpi, a second MPI"):
        lock(site, dependencies=["mpi4py"])
    assert "openmpi" in lock(site, dependencies=["mpi4py", "openmpi"])
    assert "is a second MPI" in heard.warnings[0]


def test_using_an_external_replaces_the_locked_mpi_and_a_change_is_stale(
    sandbox, workspace, lock, mpis
):
    assert "openmpi" in lock({"mpi": MPICH}, uses=[], dependencies=["mpi4py"])
    assert lock({"mpi": MPICH}, dependencies=["mpi4py"]).keys() == {"mpi4py", "mpich"}
    sandbox.targets(ours={"arch": "x86_64", "externals": {"mpi": MPICH, "x": {"module": "x"}}})
    workspace.lock("demo", target="ours", check=True)
    sandbox.targets(ours={"arch": "x86_64", "externals": {"mpi": MPICH | {"prefix": "/new"}}})
    with pytest.raises(envbuild.CheckFailed, match="target"):
        workspace.lock("demo", target="ours", check=True)


def test_open_ce_takes_its_system_horovod(sandbox, lock):
    add_companions(sandbox.served)
    add_osu_release(sandbox.served, "1.2.2", ANNOUNCED["1.2.2"])
    keys = {"opence": "1.2.2", "channels": ["defaults"]}
    assert "_openmpi_" in lock({}, **keys)["horovod"]
    locked = lock({"mpi": {"module": "spectrum-mpi/10.3"}}, **keys)
    assert "_system_" in locked["horovod"]
    assert "openmpi" not in locked


def test_an_external_cuda_must_suit_the_variant(sandbox, lock, heard):
    for version in ("11.8", "12.2"):
        sandbox.channel.add("cudatoolkit", version)
    site, keys = {"cuda": {"version": "11.7", "prefix": "/sw"}}, {"dependencies": ["cudatoolkit"]}
    with pytest.raises(envbuild.Unsatisfiable, match=r"CUDA 12\.2 does not suit CUDA 11\.7"):
        lock(site, cuda="12.2", **keys)
    assert "11.8" in lock(site, cuda=["12.2", "11.8"], **keys)["cudatoolkit"]
    assert "is CUDA 11.7" in heard.warnings[0]
    assert "12.2" in lock(site, uses=[], cuda="12.2", **keys)["cudatoolkit"]


def test_a_recipe_cannot_use_what_its_target_lacks(lock):
    with pytest.raises(envbuild.Unsatisfiable, match="demo uses cuda, which the target ours lacks"):
        lock({"mpi": MPICH}, uses=["mpi", "cuda"])


def test_held_packages_stay_and_a_clash_names_both_versions(sandbox, workspace, lock):
    sandbox.channel.add("numpy", "1.26.4")
    lock({}, dependencies=["numpy"])
    base = StoredLock.read(sandbox.lock_directory()).lock
    sandbox.channel.records["linux-64"].clear()
    sandbox.channel.add("numpy", "2.1")
    sandbox.channel.add("h5py", "3.0", ["numpy <2"])
    sandbox.channel.add("h5py", "4.0", ["numpy >=2"])

    def add(spec):
        with workspace._context() as context, closing(Indexes(context.fetcher)) as indexes:
            stack = replace(base.stack, dependencies=(CondaSpec(spec),))
            return solve_conda(indexes, CondaRequest(stack, held=base.packages)).lock.conda

    assert add("h5py")["h5py"].version == "3.0"
    assert add("h5py")["numpy"] == base.conda["numpy"]
    for spec in ("h5py >=4", "numpy >=2"):
        with pytest.raises(envbuild.Unsatisfiable, match="numpy >=2") as refusal:
            add(spec)
        assert isinstance(refusal.value.causes[0], Clash)
        assert "numpy 1.26.4 0 (in the base)" in refusal.value.message
