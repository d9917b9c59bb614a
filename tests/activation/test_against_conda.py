"""conda is the authority on what packages' hooks do, and on living beside it."""

import os
import re
import shlex
import subprocess

import pytest

from envbuild.install.manifest import Manifest
from envbuild.prefix import Prefix
from tests.activation.prefixes import make_prefix, write_files
from tests.activation.shells import SYSTEM_PATH, SYSTEMS, Session
from tests.support.sandbox import Sandbox
from tests.support.tools import TOOLS, missing

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="uses linux-64 packages"),
]

# With their dependencies, these bring more than fifteen packages that ship a hook.
MANY = """nvcc_linux-64=11.8 libxml2=2.13 gcc_linux-64=11 gxx_linux-64=11 gfortran_linux-64=11
    openmpi openjdk r-base libgdal-core proj libglib udunits2 ruby ocl-icd"""
# The differences that docs/reference/activation-hooks.md lists.
ONLY_OURS = r"_ENVBUILD_.*|ENVBUILD_PREFIX|PYTHONNOUSERSITE|TORCH.*_DIR|(TRITON|CUPY)_CACHE_DIR"
ONLY_CONDAS = (
    r"_?CONDA_(BACKUP_.*|SHLVL|DEFAULT_ENV|PROMPT_MODIFIER|PREFIX_\d|EXE|PYTHON_EXE|ROOT)"
    r"|_CE_.*|HOST|MANPATH"
)


def conda_root():
    root = (TOOLS / "conda").resolve()
    return root if (root / "bin/conda").exists() else missing("conda")


def with_conda(session):
    return session.do(f"set +eu; . {conda_root()}/etc/profile.d/conda.sh")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("hooks"))
    box.set_channels(**{"conda-forge": {}})
    kept = ("_proxy", "envbuild_cache_dir")
    box.env |= {name: text for name, text in os.environ.items() if name.lower().endswith(kept)}
    yield box
    box.server.stop()


def create(site, name, specs):
    site.recipe(name, channels=["conda-forge"], dependencies=specs.split())
    site.run("create", name, "--no-pyc", "--no-verify")
    return site.current(name)


def site_cuda(path):
    nvcc = '#!/bin/sh\necho "the site\'s: Cuda compilation tools, release 11.8"\n'
    write_files(path, {"bin/nvcc": nvcc, "bin/cuda-gdb": "", "lib64/stubs/libcuda.so": ""})
    for program in (path / "bin").iterdir():
        program.chmod(0o755)
    return path


def starting_points(folder):
    cuda = site_cuda(folder / "cuda")
    names = "GDAL_DATA GDAL_DRIVER_PATH PROJ_DATA JAVA_HOME GSETTINGS_SCHEMA_DIR RSTUDIO_WHICH_R"
    names += " UDUNITS2_XML_PATH GEM_HOME CMAKE_PREFIX_PATH LD_LIBRARY_PATH"
    flags = {"CFLAGS": "-O1 -g", "LDFLAGS": "-L/mine", "FFLAGS": "-Wall", "CMAKE_ARGS": "-DMINE=1"}
    return [
        {},
        {"CUDA_HOME": cuda, "XML_CATALOG_FILES": "file:///mine"} | flags,
        {name: f"/mine/{name}" for name in names.split()},
        {
            "PATH": f"{cuda}/bin:{SYSTEM_PATH}",
            "CONDA_BUILD": "0",
            "PKG_NAME": "x",
            "FI_PROVIDER": "a",
        },
    ]


def comparable(environment):
    """Without the listed differences: some variables, and spare separators in paths and flags."""
    kept = {}
    for name, value in environment.items():
        if name.endswith(("PATH", "_DIRS")):
            value = ":".join(dict.fromkeys(filter(None, value.split(":"))))
        if not re.fullmatch(f"{ONLY_OURS}|{ONLY_CONDAS}", name):
            kept[name] = value.strip() if "FLAGS" in name else value
    return kept


def by_conda(prefix, folder, variables):
    """The prefix is read-only, as for any user but its owner."""
    session = Session("bash", folder).do(f"/bin/mount -o rbind,ro {prefix} {prefix}")
    session = with_conda(session).do(f"conda activate {prefix}").look()
    (theirs,) = session.run(quiet=False, under=["/usr/bin/unshare", "-rm"], **variables).looks
    assert theirs["CONDA_PREFIX"] == str(prefix)
    theirs["PATH"] = theirs["PATH"].replace(f"{conda_root()}/condabin:", "")
    return comparable(theirs)


def assert_as_with_conda(prefix, folder, kinds):
    for variables in starting_points(folder):
        theirs = by_conda(prefix, folder, variables)
        for kind in kinds:
            session = Session(kind, folder).look().activate(prefix).look()
            outcome = session.deactivate(prefix).look().run(quiet=False, **variables)
            before, during, after = outcome.looks
            # What a shell exports by itself is no part of this.
            shells_own = {n for n in before.keys() | {"SHLVL"} if n not in variables} - {"PATH"}
            ours, wanted = (
                {name: value for name, value in seen.items() if name not in shells_own}
                for seen in (comparable(during), theirs)
            )
            assert ours == wanted, (kind, variables)
            assert after == before, (kind, variables)


@pytest.mark.slow
def test_many_real_hooks(site, tmp_path):
    prefix = create(site, "many", MANY)
    assert len(list(prefix.glob("etc/conda/activate.d/*.sh"))) >= 15
    assert_as_with_conda(prefix, tmp_path, ["bash", "dash", "zsh", "tcsh", "fish", *SYSTEMS])
    session = Session("bash", tmp_path).activate(prefix).do("nvcc --version")
    assert session.run(CUDA_HOME=tmp_path / "cuda").stdout.startswith("the site's")
    assert Manifest(Prefix(prefix)).is_undamaged()


def test_a_few_real_hooks(site, tmp_path):
    prefix = create(site, "few", "libxml2=2.13 libglib udunits2")
    assert_as_with_conda(prefix, tmp_path, ["bash", "lmod-bash"])
    session = Session("tcsh", tmp_path).activate(prefix).look()
    (during,) = session.run(XML_CATALOG_FILES="file:///mine").looks
    assert during["XML_CATALOG_FILES"].startswith(f"file:///mine file://{prefix}/")


@pytest.mark.parametrize("kind", ["bash", *SYSTEMS])
def test_the_stack_stays_first_whatever_the_users_conda_does_with_its_base(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env")
    session = with_conda(Session(kind, tmp_path)).do("conda activate base").activate(prefix)
    session.do("conda activate base").look().do("conda deactivate").look()
    again, without, after = session.deactivate(prefix).look().run().looks
    assert again["PATH"].startswith(f"{prefix}/bin:{conda_root()}/bin:")
    assert without["PATH"].startswith(f"{prefix}/bin:")
    assert after["PATH"] == f"{conda_root()}/condabin:{SYSTEM_PATH}"
    assert not after.get("CONDA_PREFIX")


@pytest.mark.parametrize("kind", ["bash", *SYSTEMS])
def test_leaving_the_stack_leaves_a_later_conda_environment_active(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env")
    session = with_conda(Session(kind, tmp_path)).activate(prefix).do("conda activate base")
    (after,) = session.deactivate(prefix).look().run().looks
    assert after["CONDA_PREFIX"] == str(conda_root())
    assert str(prefix) not in after["PATH"]


def test_the_owners_conda_cannot_edit_a_published_generation(sandbox):
    sandbox.channel.add("alpha", files={"share/alpha": "kept"})
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("create", "demo")
    channel = f"--override-channels -c {sandbox.server.url}/main"
    remove = f"{conda_root()}/bin/conda remove -y {channel} alpha"
    command = f". {shlex.quote(str(sandbox.current()))}/activate.sh; {remove}"
    done = subprocess.run(["bash", "-c", command], env=sandbox.env, capture_output=True, text=True)
    assert done.returncode and "frozen" in done.stderr + done.stdout
    assert (sandbox.current() / "share/alpha").read_text() == "kept"
