"""The checks of a stack that uses the cluster's own software."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.activation.scripts import write_activation
from envbuild.model.externals import External
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from tests.support.channel import script
from tests.support.tools import require
from tests.verify.planted import SITE, having, only


@pytest.fixture
def site(tmp_path):
    (tmp_path / "sw/lib").mkdir(parents=True)
    return tmp_path / "sw"


def test_a_visible_external_must_have_the_library(env, cc, site):
    env.aim_at(externals=(External("mpi", "mpich", prefix=str(site)),))
    cc.library("libmpi.so.12")
    env.add("alpha", {f"{SITE}/alpha/_mpi.so": cc.extension("_mpi", "libmpi.so.12")})
    result = only(env.check(runtime=False), "libraries")
    assert result.status == "failed"
    assert f"the external mpi ({site}) lacks" in result.message
    shutil.copy(cc.folder / "libmpi.so.12", site / "lib")
    assert only(env.check(runtime=False), "libraries").status == "passed"


@pytest.mark.parametrize("folder", ["lib", f"{SITE}/vendor"])
@pytest.mark.parametrize("by_variable", [False, True])
def test_the_locked_library_is_judged_and_not_the_externals_copy(
    env, cc, site, folder, by_variable
):
    variables = (("LD_LIBRARY_PATH", f"{site}/lib:${{LD_LIBRARY_PATH}}"),)
    stated = External("sw", prefix="/", libraries=("libother.so",), env=variables)
    env.aim_at(externals=(stated if by_variable else External("sw", prefix=str(site)),))
    env.write(site / "lib/libcore.so.1", cc.library("libcore.so.1"))
    cc.library("libnowhere.so.1")
    core = cc.library("libcore.so.1", "libnowhere.so.1")
    search = f"-Wl,-rpath-link,.,--enable-new-dtags,-rpath,$ORIGIN/../{folder}"
    env.add(
        "alpha", {f"{folder}/libcore.so.1": core, "bin/tool": cc.program("libcore.so.1", search)}
    )
    env.check(runtime=False)  # This writes its lock.
    write_activation(Prefix(env.path), Reporter())
    (result,) = having(env.check(runtime=False), "failed")
    assert "libnowhere.so.1" in result.message
    (env.path / ".envbuild/libraries").unlink()  # An earlier release left the site's copy first.
    assert not having(env.check(runtime=False), "failed")


@pytest.mark.parametrize(
    ("external", "needed", "status"),
    [
        (External("mpi", prefix="/nonexistent/mpi"), "libmpi.so.12", "skipped"),
        (External("mpi", prefix="/nonexistent/mpi"), "libother.so.1", "failed"),
        (External("fabric", module="fabric/2"), "libother.so.1", "skipped"),
        (External("fs", prefix="/usr", libraries=("libfs.so.1",)), "libfs.so.1", "skipped"),
        (External("fs", prefix="/usr", libraries=("libfs.so.1",)), "libz.so.1", "failed"),
    ],
)
def test_what_an_unseen_external_may_supply_is_skipped(env, cc, external, needed, status):
    env.aim_at(externals=(external,))
    env.add("alpha", {"bin/tool": cc.program_needing(needed)})
    result = only(env.check(runtime=False), "libraries")
    assert result.status == status
    assert ("cannot see" in result.message) == (status == "skipped")


def test_nothing_fails_for_want_of_a_prefix_that_this_host_cannot_see(env):
    env.aim_at(externals=(External("mpi", prefix="/nonexistent/mpi"),))
    env.record.activation_paths["/nonexistent/mpi/lib"] = "LD_LIBRARY_PATH"
    env.add_python()
    env.add("alpha", {f"{SITE}/alpha.py": "import ctypes; ctypes.CDLL('libmpi.so.99')"})
    env.require(imports=("alpha",), commands=("its-mpicc --version", "false"))
    results = env.check()
    skipped = having(results, "skipped")
    assert [r.check for r in skipped] == ["paths", "imports", "commands", "mpi"]
    assert all("cannot see" in r.message for r in skipped)
    assert [r.path for r in having(results, "failed")] == ["false"]


def test_two_ranks_run_with_the_system_s_mpich(env):
    prefix = Path(require("mpiexec.mpich")).parent.parent
    env.aim_at(externals=(External("mpi", "mpich", prefix=str(prefix)),))
    result = only(env.check(), "mpi")
    assert result.status == "passed", result.message


def test_an_external_that_is_another_mpi_than_declared_fails(env, site):
    env.write(site / "bin/mpirun", script("echo 'mpirun (Open MPI) 4.1'"))
    env.write(site / "lib/libmpi.so.40", "")
    env.aim_at(externals=(External("mpi", "mpich", prefix=str(site)),))
    assert "declared as mpich" in only(env.check(), "mpi").message


@pytest.mark.parametrize(
    ("loaded", "status"), [("gcc/12:mpich/4.2", "passed"), ("gcc/12", "skipped")]
)
def test_a_module_s_mpi_is_used_only_once_that_module_is_loaded(env, site, loaded, status):
    ranks = "echo '<rank 0 of 2> <rank 1 of 2>'"
    env.write(site / "bin/mpirun", script(ranks))
    env.write(site / "lib/libmpi.so.12", "")
    env.aim_at(externals=(External("mpi", module="mpich"),))
    env.activate_with(f"export LOADEDMODULES={loaded} PATH={site}/bin:$PATH")
    assert only(env.check(), "mpi").status == status


def test_deepspeed_on_a_gpu_needs_an_nvcc(env, site):
    def status():
        return only(env.check(runtime=False), "nvcc").status

    env.add("deepspeed")
    assert "nvcc" not in {result.check for result in env.check(runtime=False)}
    env.stack = replace(env.stack, cuda="12.2")
    assert status() == "warning"
    env.aim_at(externals=(External("cuda", prefix="/nonexistent/cuda"),))
    assert status() == "skipped"
    env.aim_at(externals=(External("cuda", prefix=str(site)),))
    assert status() == "failed"
    env.write(site / "bin/nvcc", script(""))
    assert status() == "passed"
    env.aim_at(externals=())
    env.add("wrapper", {"bin/nvcc": script('exec "$CUDA_HOME/bin/nvcc" "$@"')})
    assert status() == "warning"
    env.add("cuda-nvcc", {"bin/nvcc": script("")})
    assert status() == "passed"
