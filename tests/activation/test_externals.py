"""The cluster's own software, CUDA_HOME, and the records of who uses a stack."""

import os

import pytest

from envbuild.activation.environment import without_stack
from envbuild.model.externals import External
from envbuild.model.target import InstallSettings, Target
from envbuild.model.usage import Use, record_stem
from tests.activation.prefixes import make_lock_directory, make_prefix, write_files
from tests.activation.shells import (
    EVERYWHERE,
    RENDERINGS,
    SHELLS,
    SYSTEM_PATH,
    SYSTEMS,
    Session,
    publish,
)

RUNTIME_ONLY = ["python=3.11.0", "cudatoolkit"]


def using(*externals):
    return Target(arch="x86_64", externals=externals)


def toolkit(path):
    write_files(path, {"bin/nvcc": "#!/bin/sh\n", "lib64/libcudart.so": ""})
    (path / "bin/nvcc").chmod(0o755)
    return path


def with_site_module(session):
    files = {
        "lmod/mpich/4.2.lua": 'prepend_path("PATH", "/sw/mpich/bin")\nsetenv("MPI_HOME", "/sw")',
        "tcl/mpich/4.2": "#%Module\nprepend-path PATH /sw/mpich/bin\nsetenv MPI_HOME /sw",
    }
    write_files(session.modulefiles, files)
    return session


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_a_prefix_goes_on_the_build_and_run_paths(kind, tmp_path):
    cuda = toolkit(tmp_path / "cuda")
    externals = [
        External("cuda", prefix=str(cuda), env=(("FABRIC", "${FABRIC:-ib}"),)),
        External("lustre", prefix="/usr"),
    ]
    prefix = make_prefix(tmp_path / "env", target=using(*externals), conda=RUNTIME_ONLY)
    session = Session(kind, tmp_path).look().activate(prefix).look().deactivate(prefix).look()
    before, during, after = session.run(CUDA_HOME="/other").looks
    assert during["PATH"] == f"{prefix}/bin:{cuda}/bin:{SYSTEM_PATH}"
    assert during["LD_LIBRARY_PATH"] == during["LIBRARY_PATH"] == f"{cuda}/lib64"
    assert (during["CPATH"], during["CUDA_HOME"]) == (f"{cuda}/include", str(cuda))
    assert during["FABRIC"] == "ib"
    assert after == before


def test_an_external_that_this_host_lacks_is_named(tmp_path):
    prefix = make_prefix(tmp_path / "env", target=using(External("mpi", prefix="/sw/none")))
    outcome = Session("dash", tmp_path).activate(prefix).run(quiet=False)
    assert (outcome.status, "mpi is not at /sw/none" in outcome.stderr) == (0, True)


@pytest.mark.parametrize("loaded_before", [False, True])
@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_modulefile_depends_on_the_sites_module(kind, loaded_before, tmp_path):
    prefix = make_prefix(tmp_path / "env", target=using(External("mpi", module="mpich/4.2")))
    session = with_site_module(Session(kind, tmp_path))
    if loaded_before:
        session.module("load mpich/4.2")
    session.look().activate(prefix).look().do("echo $LOADEDMODULES").deactivate(prefix).look()
    outcome = session.run(quiet=False)
    before, during, after = outcome.looks
    assert outcome.stdout.startswith("mpich/4.2:demo/")
    assert during["PATH"] == f"{prefix}/bin:/sw/mpich/bin:{SYSTEM_PATH}"
    assert after == before


@pytest.mark.parametrize("kind", [*SYSTEMS, "lmod-tcsh", "tcl-fish"])
def test_a_script_takes_what_the_sites_module_sets(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", target=using(External("mpi", module="mpich/4.2")))
    session = with_site_module(Session(kind, tmp_path, initialised=True))
    session.look().source(prefix).look().source(prefix, "deactivate").look()
    before, during, after = session.run().looks
    assert during["PATH"] == f"{prefix}/bin:/sw/mpich/bin:{SYSTEM_PATH}"
    assert (during["MPI_HOME"], after) == ("/sw", before)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_site_module_that_does_not_load_is_named(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", target=using(External("mpi", module="none/1")))
    session = with_site_module(Session(kind, tmp_path, initialised=True))
    assert "needs the site's module none/1" in session.source(prefix).run(quiet=False).stderr


@pytest.mark.parametrize("kind", RENDERINGS)
def test_cuda_home_is_not_a_prefix_without_nvcc_while_the_path_has_one(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", conda=RUNTIME_ONLY)
    path = f"{toolkit(tmp_path / 'cuda')}/bin:{SYSTEM_PATH}"
    session = Session(kind, tmp_path).activate(prefix).look()
    assert "CUDA_HOME" not in session.run(PATH=path).looks[0]
    assert session.run().looks[0]["CUDA_HOME"] == str(prefix)


@pytest.mark.parametrize("beside_lock", [False, True])
@pytest.mark.parametrize("is_wrapper", [False, True])
def test_cuda_home_is_never_the_prefix_of_a_wrapper(is_wrapper, beside_lock, tmp_path):
    nvcc = '#!/bin/sh\nexec "$CUDA_HOME/bin/nvcc"' if is_wrapper else "\x7fELF\0CUDA_HOME"
    prefix = make_prefix(tmp_path / "env", {"bin/nvcc": nvcc})
    scripts = make_lock_directory(tmp_path / "lock") if beside_lock else prefix
    session = Session("dash", tmp_path).activate(scripts).look()
    (during,) = session.run(CUDA_HOME="/cuda", CONDA_PREFIX=prefix).looks
    assert during["CUDA_HOME"] == ("/cuda" if is_wrapper else str(prefix))


def recorded(tmp_path, user="user"):
    target = Target(arch="x86_64", install=InstallSettings(usage=str(tmp_path / "use")))
    prefix = make_prefix(tmp_path / "env", target=target)
    stem = record_stem(str(tmp_path / "use"), prefix, Use.LOAD)
    return prefix, tmp_path / f"{stem}{user}@{os.uname().nodename}"


@pytest.mark.parametrize("kind", RENDERINGS)
def test_use_is_recorded_if_that_is_possible(kind, tmp_path):
    # fish sets USER by itself.
    prefix, record = recorded(tmp_path, Session(kind, tmp_path).look().run().looks[0]["USER"])
    session = Session(kind, tmp_path).activate(prefix)
    session.run()  # There is no such directory yet.
    record.parent.mkdir()
    session.run(**without_stack({}))
    assert not record.exists()
    record.touch()
    os.utime(record, (1, 1))
    session.run()
    assert list(record.parent.iterdir()) == [record] and record.stat().st_mtime > 1


@pytest.mark.parametrize("kind", SHELLS[:2])
def test_a_link_in_the_place_of_a_record_is_not_followed(kind, tmp_path):
    prefix, record = recorded(tmp_path)
    record.parent.mkdir()
    record.symlink_to(write_files(tmp_path, {"thesis": "text"}) / "thesis")
    Session(kind, tmp_path).activate(prefix).run()
    assert record.read_text() == "text"


@pytest.mark.parametrize("kind", SYSTEMS)
def test_looking_at_a_module_is_no_use(kind, tmp_path):
    prefix, record = recorded(tmp_path)
    record.parent.mkdir()
    session = Session(kind, tmp_path)
    assert session.module(f"show {publish(prefix, session.modulefiles)}").run(quiet=False).stderr
    assert not record.exists()
