"""Neither the site nor the user hides what was locked: libraries, packages and the driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from envbuild.activation.environment import activated
from envbuild.model.externals import External
from envbuild.model.target import Target
from envbuild.util import host
from envbuild.util.files import write_file, write_symlink
from tests.activation.prefixes import make_lock_directory, make_prefix, write_files
from tests.activation.shells import EVERYWHERE, RENDERINGS, SYSTEMS, Session, visible
from tests.support.channel import File, script, site_packages
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough

SITE = site_packages()
WHEEL = f"{SITE}/vendor/link/lib"
RUNPATH, RPATH = "-Wl,--enable-new-dtags,-rpath,", "-Wl,--disable-new-dtags,-rpath,"
# Through a script and through a modulefile, with the site's module loaded before or not.
WAYS = [(kind, how, was) for kind in SYSTEMS for how in ("source", "activate") for was in (0, 1)]


class Compiler:
    """Builds libraries that each print their name and their origin when they are loaded."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def library(self, name, origin, *needs, path=""):
        text = f'__attribute__((constructor)) static void say(void) {{ puts("{name}:{origin}"); }}'
        soname = f"lib{name}.so.1"
        return self._build(soname, text, needs, path, "-shared", f"-Wl,-soname,{soname}")

    def program(self, *needs, path=RUNPATH + "$ORIGIN/../lib"):
        return self._build("program", "int main(void) { return 0; }", needs, path)

    def _build(self, output, text, needs, path, *options):
        for name in needs:
            if not (self.folder / f"lib{name}.so.1").exists():
                self.library(name, "none")
        command = [require("gcc"), "-fPIC", "-o", output, "-includestdio.h", "-xc", "-", "-xnone"]
        command += ["-Wl,--no-as-needed,-rpath-link,.", *options, *filter(None, [path])]
        command += [f"lib{name}.so.1" for name in needs]
        subprocess.run(command, input=text, text=True, cwd=self.folder, check=True)
        return File((self.folder / output).read_bytes(), 0o755)

    def libraries(self, folder, origin, *names):
        return {f"{folder}/lib{name}.so.1": self.library(name, origin) for name in names}


@pytest.fixture
def cc(tmp_path):
    return Compiler(tmp_path / "build")


def plant(folder, files):
    for name, file in files.items():
        if file.link:
            write_symlink(folder / name, file.content)
        else:
            write_file(folder / name, file.content, file.mode)
    return folder


def stack(tmp_path, files, *externals, **lock):
    target = Target(arch=host.arch(), externals=externals)
    return make_prefix(plant(tmp_path / "env", files), target=target, **lock)


def loaded(output):
    return dict(line.split(":") for line in output.split())


def run_in(prefix, *command, **variables):
    """Run a command in an activated environment, which must have nothing to say."""
    env = {"PATH": "/usr/bin:/bin"} | variables
    done = subprocess.run(activated(prefix, command), env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def site_module(session, **lists):
    """Offer the module site/1, which takes its entries from another that it loads."""
    lua = "".join(f'prepend_path("{name}", "{entry}")\n' for name, entry in lists.items())
    tcl = "".join(f"prepend-path {name} {entry}\n" for name, entry in lists.items())
    files = {"lmod/inner/1.lua": lua, "lmod/site/1.lua": 'depends_on("inner/1")'}
    files |= {"tcl/inner/1": f"#%Module\n{tcl}", "tcl/site/1": "#%Module\nmodule load inner/1"}
    write_files(session.modulefiles, files)
    return session


def with_module(tmp_path, prefix, way, command, **lists):
    """Return a session that runs a command in a stack that uses site/1, and then leaves it."""
    kind, how, was_loaded = way
    # Without its variable, Lmod cannot be asked: the modulefile alone must tell.
    session = Session(kind, tmp_path, initialised=how == "source" or was_loaded)
    site_module(session, **lists)
    if was_loaded:
        session.module("load site/1")
    getattr(session.look(), how)(prefix).do(command)
    return (
        session.source(prefix, "deactivate") if how == "source" else session.deactivate(prefix)
    ).look()


def warnings(outcome):
    assert outcome.status == 0, outcome.stderr
    return [line for line in outcome.stderr.splitlines() if line.startswith("envbuild")]


# ---- An external's libraries

EXPECTED = {"link": "lock", "core": "lock", "helper": "lock", "far": "lock", "only": "site"}


@pytest.fixture
def rivals(cc, tmp_path):
    """The files of a stack, and a site that has another copy of a wheel's library and of lib's."""
    files = cc.libraries(WHEEL, "lock", "link") | cc.libraries("lib", "lock", "helper", "crypto")
    files |= cc.libraries("lib/deep", "lock", "far")
    files["lib/libcore.so.1"] = cc.library(
        "core", "lock", "helper", "far", path=RUNPATH + "$ORIGIN:$ORIGIN/../lib/deep"
    )
    search = f"{RUNPATH}$ORIGIN/../{WHEEL}:$ORIGIN/../lib"
    files["bin/tool"] = cc.program("link", "core", "only", path=search)
    return files, plant(tmp_path / "sw", cc.libraries("lib64", "site", "link", "core", "only"))


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_the_locked_library_loads_and_so_does_what_only_the_site_has(kind, rivals, tmp_path):
    files, site = rivals
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    session = Session(kind, tmp_path).look().activate(prefix).look().do("tool")
    outcome = session.deactivate(prefix).look().run(LD_LIBRARY_PATH="/mine")
    before, during, after = outcome.looks
    assert (loaded(outcome.stdout), after) == (EXPECTED, before)
    folders = during["LD_LIBRARY_PATH"].split(":")
    assert not any(os.path.exists(f"{folder}/libcrypto.so.1") for folder in folders)


@pytest.mark.parametrize("way", WAYS)
def test_a_sites_module_hides_no_locked_library(way, rivals, tmp_path):
    files, site = rivals
    prefix = stack(tmp_path, files, External("toolkit", module="site/1"))
    session = with_module(tmp_path, prefix, way, "tool", LD_LIBRARY_PATH=site / "lib64")
    outcome = session.run(quiet=False)
    assert (loaded(outcome.stdout), warnings(outcome)) == (EXPECTED, [])
    assert outcome.looks[0] == outcome.looks[1]


def test_an_externals_variable_hides_no_locked_library(rivals, tmp_path):
    files, site = rivals
    env = (("LD_LIBRARY_PATH", "${SOFTWARE}/lib64:${LD_LIBRARY_PATH}"),)
    prefix = stack(tmp_path, files, External("toolkit", prefix="/usr", env=env))
    assert loaded(run_in(prefix, "tool", SOFTWARE=site)) == EXPECTED


def test_a_library_that_an_rpath_protects_is_left_off_the_path(cc, tmp_path):
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "core"))
    prefix = stack(tmp_path, with_core(cc, RPATH), External("cuda", prefix=str(site)))
    assert run_in(prefix, "printenv", "LD_LIBRARY_PATH") == f"{site}/lib\n"


def test_nothing_goes_first_until_the_site_has_a_rival(rivals, tmp_path):
    files, site = rivals
    (site / "lib64").rename(site / "later")
    (site / "lib64").mkdir()
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    assert run_in(prefix, "printenv", "LD_LIBRARY_PATH") == f"{site}/lib64\n"
    (site / "later").rename(site / "lib64")
    assert loaded(run_in(prefix, "tool")) == EXPECTED


@pytest.mark.parametrize("kind", EVERYWHERE)
@pytest.mark.parametrize("folder", ["lib", WHEEL])
def test_only_the_stacks_own_programs_get_its_libcrypto(kind, folder, cc, tmp_path):
    files = cc.libraries(folder, "lock", "crypto")
    files[f"{folder}/libcurl.so.1"] = cc.library("curl", "lock", "crypto", path=RUNPATH + "$ORIGIN")
    files["bin/tool"] = cc.program("curl", path=f"{RUNPATH}$ORIGIN/../{folder}")
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "curl"))
    system = cc.libraries("lib", "host", "crypto") | {"bin/ssh": cc.program("crypto")}
    ssh = plant(tmp_path / "usr", system) / "bin/ssh"
    prefix = stack(tmp_path, files, External("tools", prefix=str(site)))
    session = Session(kind, tmp_path).look().activate(prefix).do("tool").do(str(ssh))
    outcome = session.deactivate(prefix).look().run()
    assert outcome.stdout.split() == ["crypto:lock", "curl:lock", "crypto:host"]
    assert outcome.looks[0] == outcome.looks[1]


@pytest.mark.parametrize("folder", ["lib", WHEEL])
def test_an_external_mpi_still_supplies_libmpi(folder, cc, tmp_path):
    files = cc.libraries(folder, "lock", "mpi", "core")
    files["bin/tool"] = cc.program("mpi", "core", path=f"{RUNPATH}$ORIGIN/../{folder}")
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "mpi", "core"))
    prefix = stack(tmp_path, files, External("mpi", prefix=str(site)))
    assert loaded(run_in(prefix, "tool")) == {"mpi": "site", "core": "lock"}


@pytest.mark.parametrize("folder", ["lib/stubs", "x86_64-conda-linux-gnu/sysroot/usr/lib64"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_what_is_only_there_to_link_against_never_goes_first(folder, is_linked, cc, tmp_path):
    files = cc.libraries(folder, "stub", "cuda", "blas")
    files["x86_64-conda-linux-gnu/sysroot/lib64/libc.so.6"] = File("")
    if is_linked:
        files["lib/libblas.so.1"] = File(f"../{folder}/libblas.so.1", link=True)
    search = f"{RUNPATH}$ORIGIN/../lib:$ORIGIN/../{folder}"
    files["bin/tool"] = cc.program("cuda", "blas", path=search)
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "cuda", "blas"))
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    assert loaded(run_in(prefix, "tool")) == {"cuda": "site", "blas": "site"}


def test_a_directory_that_goes_first_hides_no_other_locked_library(cc, tmp_path):
    files = cc.libraries(WHEEL, "wheel", "link", "omp") | cc.libraries("lib", "conda", "omp")
    files["bin/one"] = cc.program("link", path=f"{RUNPATH}$ORIGIN/../{WHEEL}")
    files["bin/two"] = cc.program("omp")
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "link"))
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    assert loaded(run_in(prefix, "sh", "-c", "one; two")) == {"link": "wheel", "omp": "conda"}


@pytest.mark.parametrize("path", [RUNPATH + "/where/it/was/built", ""])
def test_a_library_that_no_path_leads_to_is_still_the_locked_one(path, cc, tmp_path):
    files = cc.libraries("lib", "lock", "core")
    files["bin/tool"] = cc.program("core", path=path)
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "core"))
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    assert loaded(run_in(prefix, "tool")) == {"core": "lock"}


def test_a_library_that_is_opened_by_name_is_the_locked_one(cc, tmp_path):
    files = cc.libraries(WHEEL, "lock", "engine")
    files[f"{WHEEL}/libfront.so.1"] = cc.library("front", "lock", path=RUNPATH + "$ORIGIN")
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "engine"))
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    code = "import ctypes; ctypes.CDLL('libengine.so.1')"
    assert loaded(run_in(prefix, sys.executable, "-c", code)) == {"engine": "lock"}


def test_a_linked_library_finds_the_rest_of_its_package_beside_it(cc, tmp_path):
    files = cc.libraries("lib", "lock", "core", "kernels")
    record = {"name": "core", "version": "1", "build": "0", "files": list(files)}
    files["conda-meta/core-1-0.json"] = File(str(record).replace("'", '"'))
    files["bin/tool"] = cc.program("core")
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "core"))
    prefix = stack(tmp_path, files, External("cuda", prefix=str(site)))
    first = run_in(prefix, "printenv", "LD_LIBRARY_PATH").split(":")[0]
    assert sorted(os.listdir(first)) == ["libcore.so.1", "libkernels.so.1"]


# ---- The same, in each kind of environment


def publish(sandbox, files, site, **target):
    sandbox.channel.add("alpha", files=files)
    externals = {"sw": {"prefix": str(site)}}
    sandbox.targets(
        nodes={"arch": "x86_64", "glibc": host.glibc(), "externals": externals} | target
    )
    sandbox.recipe(dependencies=["alpha"], uses=["sw"])
    sandbox.run("lock", "demo", "--target", "nodes")


@pytest.mark.parametrize("glibc", [host.glibc(), "2.99"])
def test_the_creating_host_need_not_see_the_external(glibc, rivals, sandbox):
    files, site = rivals
    site.rename(elsewhere := site.with_name("elsewhere"))
    publish(sandbox, files, site, glibc=glibc)
    prefix = sandbox.path / "env"
    sandbox.run("create", "demo", "--target", "nodes", "--prefix", prefix, "--foreign")
    elsewhere.rename(site)
    assert loaded(run_in(prefix, "tool")) == EXPECTED
    sandbox.run("verify", prefix)


def test_an_images_tree_names_only_its_final_path(rivals, tmp_path):
    files, site = rivals
    final = tmp_path / "final"
    record = {"runtime_prefix": str(final), "foreign": True}
    stack(tmp_path, files, External("cuda", prefix=str(site)), record=record).rename(final)
    assert loaded(run_in(final, "tool")) == EXPECTED


def test_what_finish_builds_later_loads_the_locked_library(cc, sandbox):
    sandbox.channel.add_python()
    sandbox.channel.add("alpha", files=cc.libraries("lib", "lock", "core"))
    sandbox.index.add_sdist("beta")
    site = plant(sandbox.path / "sw", cc.libraries("lib", "site", "core"))
    externals = {"sw": {"prefix": str(site)}}
    sandbox.targets(nodes={"arch": "x86_64", "glibc": "2.99", "externals": externals})
    sandbox.recipe(python="3.11", dependencies=["alpha"], pip=["beta"], uses=["sw"])
    prefix = sandbox.path / "env"
    sandbox.run("create", "demo", "--target", "nodes", "--prefix", prefix, "--foreign")
    plant(prefix, {"bin/built": cc.program("core")})
    assert loaded(run_in(prefix, "built")) == {"core": "lock"}


def test_a_squashfs_generation_loads_the_locked_library(rivals, cc, sandbox):
    require("mksquashfs"), require("squashfuse")
    if not os.access("/dev/fuse", os.W_OK) or subprocess.run(["unshare", "-rm", "true"]).returncode:
        missing("FUSE and user namespaces")
    publish(sandbox, *rivals, install={"format": "squashfs"})
    sandbox.run("create", "demo", "--target", "nodes")
    mine = plant(sandbox.path / "mine", cc.libraries(".", "user", "helper"))
    session = Session("bash", sandbox.path).source(sandbox.current()).do("tool")
    assert loaded(session.run(LD_LIBRARY_PATH=mine).stdout) == EXPECTED


def test_a_layer_loads_its_own_libraries_and_its_bases(rivals, cc, sandbox):
    files, site = rivals
    publish(sandbox, files, site)
    sandbox.run("create", "demo", "--target", "nodes")
    plant(site, cc.libraries("lib64", "site", "extra", "crypto"))
    search = RUNPATH + "$ORIGIN:$ORIGIN/deep"  # That directory is linked last of all.
    own = {"lib/libextra.so.1": cc.library("extra", "layer", "crypto", "far", path=search)}
    sandbox.channel.add("beta", files=own | {"bin/mine": cc.program("extra")})
    layer = sandbox.home / "layer"
    sandbox.run("extend", "demo", layer, "--conda", "beta")
    assert loaded(run_in(layer, "tool")) == EXPECTED
    assert loaded(run_in(layer, "mine")) == {"extra": "layer", "crypto": "lock", "far": "lock"}
    # As Python does, this program lies in the base, and loads a library of the layer.
    assert loaded(run_in(layer, "env", "LD_PRELOAD=libextra.so.1", "tool"))["extra"] == "layer"
    sandbox.run("verify", layer)


# ---- The user's LD_LIBRARY_PATH


@pytest.fixture
def mine(cc, tmp_path):
    return plant(tmp_path / "my [libs]", cc.libraries(".", "user", "core", "unrelated"))


def with_core(cc, path=RUNPATH):
    program = cc.program("core", path=path + "$ORIGIN/../lib")
    return cc.libraries("lib", "lock", "core", "unrelated") | {"bin/tool": program}


@pytest.mark.parametrize("kind", RENDERINGS)
def test_a_users_library_that_hides_a_locked_one_is_named(kind, cc, mine, tmp_path):
    prefix = stack(tmp_path, with_core(cc))
    session = Session(kind, tmp_path).activate(prefix).look().do("tool")
    behind = plant(tmp_path / "behind", cc.libraries(".", "unused", "core"))
    outcome = session.run(quiet=False, LD_LIBRARY_PATH=f"/none::{mine}:{behind}")
    said = f"envbuild: {mine} on LD_LIBRARY_PATH hides this environment's libcore.so.1\n"
    assert (outcome.stderr, loaded(outcome.stdout)) == (said, {"core": "user"})
    assert outcome.looks[0]["LD_LIBRARY_PATH"] == f"/none::{mine}:{behind}"


@pytest.mark.parametrize("way", WAYS)
def test_a_users_library_is_told_from_a_modules(way, cc, mine, tmp_path):
    prefix = stack(tmp_path, with_core(cc), External("toolkit", module="site/1"))
    session = with_module(tmp_path, prefix, way, "tool", LD_LIBRARY_PATH="/sw/lib")
    outcome = session.run(quiet=False, LD_LIBRARY_PATH=mine)
    assert (len(warnings(outcome)), loaded(outcome.stdout)) == (1, {"core": "user"})


@pytest.mark.parametrize("why", ["rpath", "link", "32 bits", "own lib", "recipe", "external"])
def test_nothing_is_said_where_the_locked_library_loads(why, cc, mine, tmp_path):
    site = plant(tmp_path / "sw", cc.libraries("lib", "site", "core"))
    externals = [External("cuda", prefix=str(site))] * (why == "external")
    env = {"LD_LIBRARY_PATH": "${CONDA_PREFIX}/lib:${LD_LIBRARY_PATH}"} if why == "recipe" else {}
    files = with_core(cc, RPATH if why == "rpath" else RUNPATH)
    prefix, copy = stack(tmp_path, files, *externals, env=env), mine / "libcore.so.1"
    if why == "link":
        write_symlink(copy, f"{prefix}/lib/libcore.so.1")
    elif why == "32 bits":
        copy.write_bytes(b"\x7fELF\x01" + copy.read_bytes()[5:])
    path = f"{prefix}/lib:{mine}" if why == "own lib" else str(mine)
    assert loaded(run_in(prefix, "tool", LD_LIBRARY_PATH=path)) == {"core": "lock"}


def test_only_a_user_who_has_a_library_path_waits_for_its_check(cc, tmp_path):
    prefix = stack(tmp_path, with_core(cc), env={"LD_LIBRARY_PATH": "/sw:${LD_LIBRARY_PATH}"})
    (prefix / ".envbuild/capture.bash").write_text("echo started >&2; exit")
    session = Session("dash", tmp_path).activate(prefix)
    assert session.run(quiet=False).stderr == ""
    assert session.run(quiet=False, LD_LIBRARY_PATH="/mine").stderr == "started\n"


# ---- An external's Python packages

IMPORTS = "python -c 'import alpha, beta, gamma, shlex; print(alpha.BY, beta.BY, gamma.BY)'"


@pytest.fixture
def python(tmp_path):
    """The files of a stack whose Python finds its site-packages as a real one does."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    program = Path(sys.executable).resolve()
    files = {
        "bin/python": File(str(program), link=True),
        "pyvenv.cfg": File(f"home = {program.parent}\n"),
    }
    return files | modules(site_packages(version), "lock", "alpha", "gamma")


def modules(folder, origin, *names):
    return {f"{folder}/{name}/__init__.py": File(f"BY = {origin!r}") for name in names}


@pytest.fixture
def packages(tmp_path):
    """The site's directory for PYTHONPATH, and the user's."""
    files = modules("site", "site", "alpha", "beta") | modules("user", "user", "gamma")
    plant(tmp_path / "py", files | {"site/shlex.py": File("raise SystemExit('hidden')")})
    return tmp_path / "py/site", tmp_path / "py/user"


@pytest.mark.parametrize("way", WAYS)
def test_a_sites_module_hides_no_locked_package(way, python, packages, tmp_path):
    site, user = packages
    prefix = stack(tmp_path, python, External("toolkit", module="site/1"))
    session = with_module(tmp_path, prefix, way, IMPORTS, PYTHONPATH=site)
    outcome = session.run(quiet=False)
    assert (warnings(outcome), outcome.stdout) == ([], "lock site lock\n")
    assert outcome.looks[0] == outcome.looks[1]
    outcome = session.run(quiet=False, PYTHONPATH=user)
    said = f"envbuild: {user} on PYTHONPATH hides this environment's gamma"
    assert (warnings(outcome), outcome.stdout) == ([said], "lock site user\n")


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_an_externals_variable_hides_no_locked_package(kind, python, packages, tmp_path):
    env = (("PYTHONPATH", f"{packages[0]}/:${{PYTHONPATH}}"),)
    prefix = stack(tmp_path, python, External("toolkit", prefix="/usr", env=env))
    session = Session(kind, tmp_path).activate(prefix).do(IMPORTS)
    assert session.run().stdout == "lock site lock\n"


def test_an_externals_package_hides_no_locked_namespace(python, tmp_path):
    library = site_packages(f"{sys.version_info.major}.{sys.version_info.minor}")
    plant(tmp_path / "py", modules("site", "site", "corp", "corp/one", "corp/two"))
    external = External("toolkit", prefix="/usr", env=(("PYTHONPATH", f"{tmp_path}/py/site"),))
    prefix = stack(tmp_path, python | modules(library, "lock", "corp/one"), external)
    command = "python -c 'from corp import one, two; print(one.BY, two.BY)'"
    assert Session("bash", tmp_path).activate(prefix).do(command).run().stdout == "lock site\n"


def test_the_scripts_beside_a_lock_name_an_externals_rival_package(python, packages, tmp_path):
    external = External("toolkit", prefix="/usr", env=(("PYTHONPATH", str(packages[0])),))
    lock = make_lock_directory(
        tmp_path / "lock", target=Target(arch="x86_64", externals=(external,))
    )
    session = Session("dash", tmp_path).activate(lock)
    outcome = session.run(quiet=False, CONDA_PREFIX=plant(tmp_path / "env", python))
    assert "site on PYTHONPATH hides this environment's alpha" in outcome.stderr


def test_verify_expects_the_file_that_orders_pythons_path(sandbox):
    sandbox.channel.add_python()
    external = {"prefix": "/usr", "env": {"PYTHONPATH": "/usr:${PYTHONPATH}"}}
    sandbox.targets(nodes={"arch": "x86_64", "externals": {"sw": external}})
    sandbox.recipe(python="3.11", uses=["sw"])
    sandbox.run("create", "demo", "--target", "nodes")
    assert list(sandbox.current().glob(f"{SITE}/*.pth"))
    assert {each["status"] for each in sandbox.json("verify", "demo")["results"]} == {"passed"}


# ---- The stand-in for the driver

LAYOUTS = ("lib64/stubs", "lib/stubs", "targets/x86_64-linux/lib/stubs")
LINK = "echo 'int main(void) { return 0; }' | gcc -xc - -Wl,--no-as-needed -lcuda -o linked"


def with_stub(cc, folder):
    return {f"{folder}/libcuda.so": cc.library("cuda", "stub")}


def assert_only_for_linking(variables, stubs):
    assert variables["LIBRARY_PATH"].split(":")[-1] == str(stubs)
    assert [n for n, text in visible(variables).items() if "/stubs" in text] == ["LIBRARY_PATH"]


@pytest.mark.parametrize("folder", LAYOUTS)
@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("beside_lock", [False, True])
def test_stubs_are_on_the_link_path_only(folder, is_own, beside_lock, cc, tmp_path):
    home = plant(tmp_path / ("env" if is_own else "cuda"), with_stub(cc, folder))
    externals = () if is_own else (External("cuda", prefix=str(home)),)
    scripts = prefix = stack(tmp_path, {}, *externals)
    if beside_lock:
        target = Target(arch="x86_64", externals=externals)
        scripts = make_lock_directory(tmp_path / "lock", target=target, cuda="12.6")
    session = Session("dash", tmp_path).activate(scripts).look().do(LINK)
    (during,) = session.run(CONDA_PREFIX=prefix, LIBRARY_PATH="/mine").looks
    assert_only_for_linking(during, home / folder)
    assert b"/stubs" not in (tmp_path / "linked").read_bytes()


@pytest.mark.parametrize("way", WAYS[::2])
@pytest.mark.parametrize(
    ("name", "entry"), [("CUDA_HOME", ""), ("PATH", "bin"), ("LD_LIBRARY_PATH", "lib64")]
)
def test_the_stubs_of_a_module_are_found(way, name, entry, cc, tmp_path):
    cuda = plant(tmp_path / "cuda", with_stub(cc, "lib64/stubs") | {"bin/nvcc": script("")})
    prefix = stack(tmp_path, {}, External("cuda", module="site/1"))
    session = with_module(tmp_path, prefix, way, f"{LINK}; env", **{name: cuda / entry})
    outcome = session.run(quiet=False)
    assert (tmp_path / "linked").exists(), outcome.stderr
    assert f"\nLIBRARY_PATH={cuda}/lib64/stubs\n" in outcome.stdout
    assert outcome.looks[0] == outcome.looks[1]


def test_a_source_links_against_the_driver_on_a_host_that_has_none(cc, sandbox):
    cuda = plant(sandbox.path / "cuda", with_stub(cc, "lib64/stubs"))
    sandbox.channel.add_python()
    sandbox.index.add_sdist("alpha", on_build=f"assert os.system({LINK!r}) == 0")
    sandbox.targets(nodes={"arch": "x86_64", "externals": {"cuda": {"prefix": str(cuda)}}})
    sandbox.recipe(python="3.11", pip=["alpha"], uses=["cuda"])
    sandbox.run("create", "demo", "--target", "nodes")


def test_a_layers_own_stubs_are_on_the_link_path(cc, sandbox):
    publish(sandbox, {"share/alpha": ""}, "/usr")
    sandbox.run("create", "demo", "--target", "nodes")
    sandbox.channel.add("driver-dev", files=with_stub(cc, "lib/stubs"))
    sandbox.run("extend", "demo", layer := sandbox.home / "layer", "--conda", "driver-dev")
    assert run_in(layer, "printenv", "LIBRARY_PATH").endswith("/lib/stubs\n")
