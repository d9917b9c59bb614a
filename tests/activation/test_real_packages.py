"""Environments that the real command makes from conda-forge's libaio and Intel MPI."""

import os
import subprocess

import pytest

from tests.activation.shells import EVERYWHERE, SHELLS, Session
from tests.support.sandbox import Sandbox
from tests.support.tools import require

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="uses linux-64 packages"),
]

AIO_PROGRAM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libaio.h>
#include <stdio.h>

int main(void) {
    struct iocb request;
    Dl_info library;
    io_prep_pread(&request, 0, NULL, 0, 0);
    /* The kernel refuses this empty context, which shows that the call reached it. */
    if (io_destroy(NULL) >= 0 || !dladdr(dlsym(RTLD_DEFAULT, "io_submit"), &library)) return 1;
    puts(library.dli_fname);
    return 0;
}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("real"))
    box.set_channels(**{"conda-forge": {}})
    box.env |= {name: text for name, text in os.environ.items() if name.lower().endswith("_proxy")}
    yield box
    box.server.stop()


def create(site, name, **keys):
    site.recipe(name, channels=["conda-forge"], **keys)
    site.run("create", name)
    return site.current(name)


@pytest.fixture(scope="module")
def aio(site):
    return create(site, "aio", dependencies=["openssl"], activation={"libaio": True})


@pytest.fixture(scope="module")
def mpi(site):
    oneapi = {"components": ["mpi"], "root": "conda"}
    # impi_rt links libz without depending on it.
    return create(site, "mpi", activation={"oneapi": oneapi})


def library_used(environment, folder, flags=""):
    """The libaio that a new program runs with, or nothing if it does not build and run."""
    (folder / "aio.c").write_text(AIO_PROGRAM)
    build = f"{require('gcc')} aio.c -o aio {flags} -laio -ldl && env -i ./aio"
    done = subprocess.run(build, shell=True, cwd=folder, env=environment, capture_output=True)
    return done.stdout.decode()


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_a_libaio_program_builds_and_runs_only_when_activated(kind, aio, tmp_path):
    session = Session(kind, tmp_path).look().activate(aio).look().deactivate(aio).look()
    before, during, after = session.run(CFLAGS="-O2").looks
    assert library_used(during, tmp_path).startswith(f"{aio}/lib/libaio.so")
    assert during["CFLAGS"].endswith(" -O2")
    assert "LD_LIBRARY_PATH" not in during
    assert after == before
    # It fails to build, or on a host with its own libaio, uses that one.
    assert str(aio) not in library_used(after, tmp_path, "$CFLAGS $LDFLAGS")


def test_the_flags_alone_serve_deepspeeds_check(aio, tmp_path):
    (during,) = Session("bash", tmp_path).activate(aio).look().run().looks
    flags = {name: during[name] for name in ("PATH", "CFLAGS", "LDFLAGS")}
    assert library_used(flags, tmp_path, "$CFLAGS $LDFLAGS").startswith(f"{aio}/lib/")


def test_the_scripts_beside_the_lock_serve_too(site, aio, tmp_path):
    session = Session("dash", tmp_path).activate(site.lock_directory("aio")).look()
    (during,) = session.run(CONDA_PREFIX=aio).looks
    assert library_used(during, tmp_path).startswith(f"{aio}/lib/")


def assert_intel_mpi_is_set_up(session, scripts, mpi, **variables):
    session.look().activate(scripts).activate(scripts).look()
    session.do("mpiexec -n 2 -launcher fork printenv PMI_SIZE")
    outcome = session.deactivate(scripts).look().run(**variables)
    before, during, after = outcome.looks
    assert outcome.stdout.split() == ["2", "2"]
    assert during["I_MPI_ROOT"] == str(mpi)
    assert during["FI_PROVIDER_PATH"].startswith(f"{mpi}/lib")
    for name in ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "FI_PROVIDER_PATH"):
        entries = during[name].split(":")
        assert all(entries) and len(set(entries)) == len(entries)
    assert after == before


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_intels_own_hook(kind, mpi, tmp_path):
    assert_intel_mpi_is_set_up(Session(kind, tmp_path), mpi, mpi)


@pytest.mark.parametrize("kind", SHELLS)
def test_intels_own_hook_from_beside_the_lock(kind, site, mpi, tmp_path):
    lock = site.lock_directory("mpi")
    assert_intel_mpi_is_set_up(Session(kind, tmp_path), lock, mpi, CONDA_PREFIX=mpi)
