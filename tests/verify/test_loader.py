"""The `libraries` check, against this host's real loader."""

import os
import random
import re
import subprocess

import pytest

from envbuild.image.base_check import system_needs
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.verify.inspection import Inspection
from envbuild.verify.subject import Subject
from tests.verify.planted import SITE, Compiler, having, link, only

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(host.arch() != "x86_64", reason="the programs are x86 code"),
]


@pytest.fixture
def cc(tmp_path):
    return Compiler(host.arch(), tmp_path / "build")


def rpath(path):
    return f"-Wl,--disable-new-dtags,-rpath,{path}"


def runpath(path):
    return f"-Wl,--enable-new-dtags,-rpath,{path}"


def agrees_with_the_loader(env, **variables):
    """Whether bin/tool starts, which the check must have foreseen."""
    starts = (
        subprocess.run([env.path / "bin/tool"], env=variables, capture_output=True).returncode == 0
    )
    assert starts == (not having(env.check(runtime=False), "failed", "libraries"))
    return starts


@pytest.mark.parametrize(
    ("of_program", "of_middle", "starts"),
    [
        (rpath("$ORIGIN/../lib:$ORIGIN/../opt"), None, True),
        (runpath("$ORIGIN/../lib:$ORIGIN/../opt"), None, False),
        (rpath("$ORIGIN/../lib:$ORIGIN/../opt"), runpath("$ORIGIN"), False),
        (runpath("${ORIGIN}/../lib"), runpath("$ORIGIN/../opt"), True),
        (rpath("$ORIGIN/../lib"), rpath("opt"), False),
        (rpath("$ORIGIN/../lib"), rpath("$ORIGIN/nosuch/../../opt"), False),
        (rpath("$ORIGIN/../lib"), None, False),
    ],
)
def test_rpath_is_inherited_and_runpath_is_not(env, cc, of_program, of_middle, starts):
    files = {"opt/libend.so": cc.library("libend.so")}
    files["lib/libmid.so"] = cc.library("libmid.so", "libend.so", *filter(None, [of_middle]))
    env.add("alpha", files | {"bin/tool": cc.program("libmid.so", "-Wl,-rpath-link,.", of_program)})
    assert agrees_with_the_loader(env) == starts


@pytest.mark.parametrize("seed", range(20))
def test_random_layouts_resolve_to_the_files_that_the_loader_picks(env, cc, seed):
    dice, folders = random.Random(seed), ["lib", "opt", "share"]

    def search():
        chosen = dice.sample(folders, dice.choice([1, 2, 2, 3]))
        return dice.choice([rpath, runpath])(":".join(f"$ORIGIN/../{f}" for f in chosen))

    files, names = {}, []
    for name in ("libone.so", "libtwo.so", "libthree.so"):
        needs = [other for other in names if dice.random() < 0.7]
        library = cc.library(name, *needs, *[search()] * (dice.random() < 0.6))
        files |= {
            f"{folder}/{name}": library for folder in dice.sample(folders, dice.randint(1, 2))
        }
        names.append(name)
    files["bin/tool"] = cc.program(*dice.sample(names, 2), "-Wl,-rpath-link,.", search())
    env.add("alpha", files)
    if agrees_with_the_loader(env):
        trace = subprocess.check_output(
            [env.path / "bin/tool"], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True
        )
        loaded = {os.path.relpath(path, env.path) for path in re.findall(r"=> (/\S+)", trace)}
        reached = Inspection(Subject(Prefix(env.path)), Reporter()).linkage.reached
        assert reached.keys() == loaded | {"bin/tool"}


def test_a_program_s_origin_is_its_file_and_a_library_s_is_its_link(env, cc):
    files = {"lib/libend.so": cc.library("libend.so"), "lib/libmid.so": link("../opt/libmid.so")}
    files["opt/libmid.so"] = cc.library("libmid.so", "libend.so", runpath("$ORIGIN"))
    files["libexec/a/tool"] = cc.program(
        "libmid.so", "-Wl,-rpath-link,.", runpath("$ORIGIN/../../lib")
    )
    env.add("alpha", files | {"bin/tool": link("../libexec/a/tool")})
    assert agrees_with_the_loader(env)
    (env.path / "lib/libend.so").rename(env.path / "opt/libend.so")
    assert not agrees_with_the_loader(env)


@pytest.mark.parametrize(("first", "starts"), [("foreign", True), ("text", False)])
def test_the_search_passes_another_machine_s_file_and_stops_at_a_broken_one(
    env, cc, tmp_path, first, starts
):
    other = Compiler("ppc64le", tmp_path / "other")
    files = {"opt/libend.so": other.library("libend.so") if first == "foreign" else "x" * 999}
    files["lib/libend.so"] = cc.library("libend.so")
    files["bin/tool"] = cc.program("libend.so", rpath("$ORIGIN/../opt:$ORIGIN/../lib"))
    env.add("alpha", files)
    assert agrees_with_the_loader(env) == starts


def test_a_program_whose_interpreter_is_missing_fails(env, cc):
    env.add("alpha", {"bin/tool": cc.program("-Wl,-dynamic-linker,/lib/ld-other.so.1")})
    with pytest.raises(FileNotFoundError):
        subprocess.run([env.path / "bin/tool"])
    assert "ld-other.so.1" in only(env.check(), "libraries").message


@pytest.mark.parametrize("folder", ["lib/pypy3.9/site-packages", "lib/modules"])
def test_imports_are_followed_wherever_python_keeps_its_packages(env, cc, folder):
    cc.library("libgone.so")
    env.add("python")
    record = env.path / "conda-meta/python-1.0-0.json"
    record.write_text(record.read_text()[:-1] + ', "python_site_packages_path": "lib/modules"}')
    env.add("alpha", {f"{folder}/alpha.so": extension(cc, "alpha", "libgone.so")})
    env.require(imports=("alpha",))
    assert only(env.check(runtime=False), "libraries").status == "failed"


def test_a_library_where_the_loader_never_looks_is_named(env, cc):
    env.add(
        "alpha",
        {"bin/tool": cc.program_needing("libend.so"), "opt/libend.so": cc.library("libend.so")},
    )
    result = only(env.check(), "libraries")
    assert "lies in opt, where the loader does not look, so bin/tool cannot start" in result.message
    assert "LD_LIBRARY_PATH" in result.remedy


@pytest.mark.parametrize(
    ("hook", "status"),
    [
        (
            'export LD_LIBRARY_PATH="$CONDA_PREFIX/opt${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"',
            "passed",
        ),
        ("LD_LIBRARY_PATH=${LD_LIBRARY_PATH}:${CONDA_PREFIX}/opt", "passed"),
        ("export LD_LIBRARY_PATH=$MY_HOME/opt:$LD_LIBRARY_PATH", "skipped"),
        ("export JAVA_LD_LIBRARY_PATH=$CONDA_PREFIX/opt", "failed"),
        ("# export LD_LIBRARY_PATH=$CONDA_PREFIX/opt", "failed"),
    ],
)
def test_scripts_that_could_not_be_run_are_read(env, cc, hook, status):
    env.record.foreign = True
    env.add(
        "alpha",
        {"bin/tool": cc.program_needing("libend.so"), "opt/libend.so": cc.library("libend.so")},
    )
    env.add("hook", {"etc/conda/activate.d/hook.sh": hook})
    assert only(env.check(runtime=False), "libraries").status == status


def test_links_into_a_base_environment_are_followed(env, cc, tmp_path):
    base = tmp_path / "base"
    (base / "conda-meta").mkdir(parents=True)
    (base / "libend.so").write_bytes(cc.library("libend.so").content)
    env.add(
        "alpha",
        {
            "bin/tool": cc.program_needing("libend.so"),
            "lib/libend.so": link(str(base / "libend.so")),
        },
    )
    env.record.base = str(base)
    assert agrees_with_the_loader(env)


def extension(cc, name, *options):
    source = f"""
        void *PyModuleDef_Init(void *);
        static struct {{ long head[5]; char *name; long rest[7]; }} module = {{{{1}}, "{name}"}};
        void *PyInit_{name}(void) {{ return PyModuleDef_Init(&module); }}"""
    return cc.build(f"{name}.so", source, "-shared", *options)


@pytest.mark.parametrize(
    ("source", "imports"),
    [
        ("from . import _fast", False),
        ("import alpha.inner", False),
        ("try:\n from ._fast import *\nexcept ImportError:\n raise RuntimeError", False),
        ("if 1:\n from . import _fast\nelse:\n from alpha._fast import a", False),
        ("import ctypes\nctypes.CDLL(__path__[0] + '/_fast.abi3.so')", False),
        ("try:\n from . import _fast\nexcept ImportError:\n pass", True),
        ("def later():\n from . import _fast", True),
        ("BUILDING = False\nif BUILDING:\n pass\nelse:\n from . import _fast", False),
        ("SLOW = False\nSLOW = True\nif SLOW:\n pass\nelse:\n from . import _fast", True),
        ("if 0:\n from . import _fast", True),
        ('"""\nfrom . import _fast\n"""', True),
    ],
)
def test_an_extension_fails_only_if_a_checked_import_loads_it(env, cc, source, imports):
    cc.library("libgone.so")
    env.add_python()
    files = {"__init__.py": source, "inner.py": "from . import _fast"}
    files["_fast.abi3.so"] = extension(cc, "_fast", "libgone.so")
    env.add("alpha", {f"{SITE}/alpha/{name}": file for name, file in files.items()})
    assert not having(env.check(), "failed")
    env.require(imports=("alpha",))
    failed = {result.check for result in having(env.check(), "failed")}
    assert failed == (set() if imports else {"libraries", "imports"})


def test_what_an_earlier_import_has_loaded_serves_a_later_one(env, cc):
    env.add_python()
    files = {"frame/lib/libcore.so": cc.library("libcore.so")}
    files["frame/__init__.py"] = "from . import _core"
    files["frame/_core.so"] = extension(cc, "_core", "libcore.so", runpath("$ORIGIN/lib"))
    files["vision/_ops.so"] = extension(cc, "_ops", "libcore.so")
    env.add("alpha", {f"{SITE}/{name}": file for name, file in files.items()})
    env.require(imports=("vision",))
    for source, failed in [("import frame\n", set()), ("", {"libraries", "imports"})]:
        env.write(f"{SITE}/vision/__init__.py", source + "from . import _ops")
        assert {result.check for result in having(env.check(), "failed")} == failed


def test_an_import_that_works_only_through_this_host_s_library_is_a_warning(env, cc):
    cc.library("libtinfo.so.6")  # bash needs it, so every host has it.
    env.add_python()
    files = {"alpha.py": "__import__('_fast')", "_fast.so": extension(cc, "_fast", "libtinfo.so.6")}
    env.add("alpha", {f"{SITE}/{name}": file for name, file in files.items()})
    env.require(imports=("alpha",))
    results = env.check()
    assert only(results, "imports").status == "passed"
    assert only(results, "libraries").status == "warning"


@pytest.mark.parametrize(
    ("tag", "library", "status"),
    [
        ("manylinux_2_17_x86_64", "libglib-2.0.so.0", "passed"),
        ("manylinux_2_17_x86_64", "libgomp.so.1", "failed"),
        ("linux_x86_64", "libglib-2.0.so.0", "failed"),
    ],
)
def test_a_wheel_may_take_from_the_system_what_its_tag_allows(env, cc, tag, library, status):
    cc.library(library)
    files = {"alpha.abi3.so": extension(cc, "alpha", library)}
    files["alpha-1.dist-info/WHEEL"] = f"Tag: cp38-abi3-{tag}\n"
    for name, file in files.items():
        env.write(f"{SITE}/{name}", file)
        env.record.pip_files[f"{SITE}/{name}"] = ("alpha", "")
    env.require(imports=("alpha",))
    assert only(env.check(runtime=False), "libraries").status == status


def test_a_base_must_have_what_programs_need_from_the_system(env, cc):
    files = {"lib/libuser.so": cc.needing_version("libc.so.6", "GLIBC_2.25")}
    files["bin/tool"] = cc.program_needing(
        "libuser.so", "libnuma.so.1", "libcuda.so.1", "libX11.so.6"
    )
    env.add("alpha", files | {"lib/alpha/plugin.so": cc.needing("libudev.so.1")})
    env.check()
    needs = system_needs(Prefix(env.path))
    assert needs.libraries.keys() == {"libc.so.6", "libnuma.so.1", "ld-linux-x86-64.so.2"}
    assert (needs.glibc, needs.optional.keys()) == ("2.25", {"libX11.so.6", "libudev.so.1"})
