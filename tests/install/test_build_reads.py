"""When the wheel of a build that is not isolated is used again."""

import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from envbuild.install.build_reads import PurePackage, ReadsRecorder
from envbuild.util.open_watch import OpenWatch
from tests.activation.prefixes import write_files

LIBRARY = f"lib/python{sysconfig.get_python_version()}/site-packages"
METADATA = "Metadata-Version: 2.1\nName: Extra.Kit\nVersion: 1\n"
FILES = {
    f"{LIBRARY}/kit/__init__.py": "",
    f"{LIBRARY}/kit/data/table.txt": "",
    f"{LIBRARY}/extra_kit-1.dist-info/METADATA": METADATA,
    f"{LIBRARY}/extra_kit-1.dist-info/entry_points.txt": "[console_scripts]\n[pytest11]\n",
    "bin/kit-tool": "",
}
PREAMBLE = "import importlib.metadata as m, os, shutil, subprocess, sys\n"


def depends(prefix, code, files=FILES, *, is_there):
    """Run code in a real Python, and return whether it depends on a package, there or to come."""
    venv.create(prefix, symlinks=True)
    package = PurePackage("kit", prefix, LIBRARY, list(files))
    write_files(prefix, files if is_there else {})
    recorder = ReadsRecorder([package] * is_there, prefix, prefix, [prefix / LIBRARY])
    done = subprocess.run([prefix / "bin/python", "-Bc", PREAMBLE + code], cwd=prefix)
    reads = recorder.stop()
    assert done.returncode == 0 or not is_there
    assert not list(Path(prefix, LIBRARY).glob("00*"))
    write_files(prefix, files)
    return reads.include(package)


@pytest.mark.parametrize("is_there", [True, False])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import json", False),
        ("list(m.entry_points(group='distutils.commands'))", False),
        ("import kit", True),
        ("m.version('extra.kit')", True),
        ("list(m.distributions())", True),
        ("shutil.which('kit-tool')", True),
        (f"os.path.isdir(sys.prefix + '/{LIBRARY}/kit')", True),
        ("import pathlib; pathlib.Path(sys.prefix, 'bin/kit-tool').exists()", True),
        ("shutil.copytree('bin', 'copy', symlinks=True, ignore=lambda *_: ['kit-tool'])", False),
        ("os.system('command -v kit-tool')", True),
        ("subprocess.run([sys.executable, '-I'], input=b'import kit', env={})", True),
    ],
)
def test_what_a_python_looks_for_counts_whether_or_not_it_is_found(
    tmp_path, code, expected, is_there
):
    assert depends(tmp_path, code, is_there=is_there) == expected


@pytest.mark.parametrize("pattern", ["lib/*/*/k*/d*/t*", "bin/k*", "lib/*/*/e*/M*"])
def test_a_file_that_another_program_opens_counts(tmp_path, pattern):
    assert depends(tmp_path, f"os.system('cat {pattern}')", is_there=True)


@pytest.mark.parametrize(
    "files",
    [
        {f"{LIBRARY}/kit/include/kit.h": ""},
        {f"{LIBRARY}/kit.pth": ""},
        {f"{LIBRARY}/kit-1.dist-info/entry_points.txt": "[distutils.commands]\n"},
        {f"{LIBRARY}/kit-1.dist-info/entry_points.txt": "[tomllib.backends]\n"},
    ],
)
def test_what_tools_find_by_themselves_counts(tmp_path, files):
    assert depends(tmp_path, "import tomllib", files, is_there=False)


@pytest.mark.parametrize(
    ("program", "expected"), [("kit-tool", True), ("kit", False), ("${SITE}/kit", True)]
)
def test_a_program_that_the_sources_scripts_name_counts(tmp_path, program, expected):
    write_files(tmp_path, {"src/CMakeLists.txt": f"find_program(TOOL {program})"})
    assert depends(tmp_path, "", is_there=False) == expected


def test_with_no_log_everything_counts(tmp_path):
    recorder = ReadsRecorder([], tmp_path, tmp_path, [])
    assert recorder.stop().include(PurePackage("kit", tmp_path, LIBRARY, ["bin/kit"]))


def test_a_path_that_cannot_be_watched_counts_as_opened(tmp_path):
    assert OpenWatch([str(tmp_path), f"{tmp_path}/absent"]).stop() == {f"{tmp_path}/absent"}


def test_a_wheel_is_used_again_until_something_that_its_build_read_changes(sandbox):
    counter = sandbox.path / "builds"
    on_build = f"open({str(counter)!r}, 'a').write('x')\nimport used\n"
    on_build += "try: import optional\nexcept ImportError: pass"
    sandbox.channel.add_python()
    sandbox.channel.add("library", files={"include/library.h": ""})
    sandbox.index.add_sdist("alpha", on_build=on_build)
    for name in ("used", "idle", "optional"):
        sandbox.index.add(name, "1.0", scripts=[f"{name} = {name}:main"])
        sandbox.index.add(name, "2.0")

    def builds_after(*pip, **keys):
        build = {"alpha": {"isolation": False}}
        sandbox.recipe(python="3.11", pip=["alpha", *pip], build=build, **keys)
        sandbox.run("lock", "demo")
        sandbox.run("create", "demo")
        return len(counter.read_text())

    assert builds_after("used==1.0") == 1
    assert builds_after("used==1.0", "idle==1.0") == 1
    assert builds_after("used==2.0", "idle==1.0") == 2
    assert builds_after("used==2.0", "idle==2.0") == 2
    assert builds_after("used==2.0") == 2
    assert builds_after("used==2.0", "optional") == 3
    assert builds_after("used==2.0", dependencies=["library"]) == 4
    assert not list(sandbox.current().rglob("*lookup_log*"))


def test_a_layer_keeps_its_built_wheel_when_it_gains_a_package(sandbox):
    counter = sandbox.path / "builds"
    sandbox.channel.add_python()
    sandbox.index.add_sdist("alpha", on_build=f"open({str(counter)!r}, 'a').write('x')")
    sandbox.index.add("idle")
    sandbox.recipe(python="3.11")
    sandbox.run("create", "demo")
    for name in ("alpha", "idle"):
        sandbox.run("extend", "demo", sandbox.home / "layer", "--pip", name)
    assert counter.read_text() == "x"
