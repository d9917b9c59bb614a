"""A built wheel, with real binaries, in another prefix than the one that built it."""

import subprocess
import zipfile

import pytest

from envbuild.install.wheel_cache import BuildPlace, CachedBuild
from tests.support.tools import require

LIBRARY = "lib/python3.11/site-packages"


def compile_library(file, code, *options):
    file.parent.mkdir(parents=True, exist_ok=True)
    (source := file.with_suffix(".c")).write_text(code)
    subprocess.run([require("gcc"), "-g", "-fPIC", source, "-o", file, *options], check=True)


def cache_a_wheel(tmp_path, message):
    first = tmp_path / "the-first-prefix"
    compile_library(first / "lib/libanswer.so", "int answer() { return 1; }", "-shared")
    program = first / "work/program"
    code = "#include <stdio.h>\nint answer();\n"
    code += f'int main() {{ printf("%d {message(first)}", answer()); }}'
    compile_library(program, code, f"-L{first}/lib", "-lanswer", f"-Wl,-rpath,{first}/lib")
    with zipfile.ZipFile(wheel := tmp_path / "a-1-py3-none-linux_x86_64.whl", "w") as archive:
        archive.write(program, "a/program")
        archive.writestr("a/config.py", f"ROOT = '{first}/share'")
    cached = CachedBuild(tmp_path / "cache")
    cached.keep(wheel, BuildPlace(str(first), LIBRARY, "work", "work/borrowed"))
    with zipfile.ZipFile(cached.directory / wheel.name) as archive:
        assert not any(b"the-first-prefix" in archive.read(name) for name in archive.namelist())
    return cached


def run_in(prefix, cached):
    compile_library(prefix / "lib/libanswer.so", "int answer() { return 2; }", "-shared")
    built = cached.wheel_for(str(prefix))
    with zipfile.ZipFile(built.file) as archive:
        archive.extractall(prefix / LIBRARY)
    for file in (prefix / LIBRARY / name for name in built.holes.files):
        file.write_bytes(built.holes.fill(str(prefix), file.read_bytes()))
    assert (prefix / LIBRARY / "a/config.py").read_text() == f"ROOT = '{prefix}/share'"
    (prefix / LIBRARY / "a/program").chmod(0o755)
    return subprocess.check_output([prefix / LIBRARY / "a/program"], text=True)


@pytest.mark.parametrize("name", ["short", "a-prefix-that-is-longer-than-the-first"])
def test_a_binary_finds_the_libraries_of_its_new_prefix(tmp_path, name):
    cached = cache_a_wheel(tmp_path, lambda first: f"{first}/include/answer.h")
    assert run_in(tmp_path / name, cached).startswith("2 /nonexistent")


def test_a_path_that_a_binary_needs_is_replaced_where_it_fits(tmp_path):
    cached = cache_a_wheel(tmp_path, lambda first: f"{first}/share/data")
    answer, path = run_in(tmp_path / "short", cached).split()
    assert (answer, tmp_path / path) == ("2", tmp_path / "short/share/data")
    assert cached.wheel_for(str(tmp_path / "a-prefix-that-is-longer")) is None
