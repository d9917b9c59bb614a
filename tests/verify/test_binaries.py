import io
import subprocess
from contextlib import suppress
from dataclasses import replace

import pytest
import zstandard
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from envbuild.elf.reader import DamagedElf, read_elf
from envbuild.knowledge import system_libraries
from envbuild.model.target import Target
from tests.support.channel import File
from tests.support.tools import REPOSITORY, require
from tests.verify.planted import SITE, Compiler, having, link, only


@pytest.fixture
def other(cc, tmp_path):
    return Compiler("x86_64" if cc.arch == "ppc64le" else "ppc64le", tmp_path / "other")


@pytest.mark.parametrize("is_plain", [False, True])
def test_sound_binaries_pass(env, cc, is_plain):
    env.is_plain = is_plain
    env.add("alpha", {"bin/tool": cc.program_needing("libdep.so.1", "libc.so.6", "libcuda.so.1")})
    env.add("dep", {"lib/libdep.so.1.2": cc.library("x"), "lib/libdep.so.1": link("libdep.so.1.2")})
    results = env.check()
    assert [r.check for r in results] == ["files", "machine", "libraries", "symbols", "paths"]
    assert having(results, "passed") == results


@pytest.mark.parametrize(
    "path", ["lib/libx.so.1", "bin/x86_64-cc", f"{SITE}/a.cpython-311-x86_64-linux-gnu.so"]
)
def test_a_file_for_another_machine_fails(env, cc, other, path):
    env.add("alpha", {path: other.library("libx.so.1")})
    result = only(env.check(), "machine")
    assert (result.status, result.path, result.owner) == ("failed", path, "alpha")
    assert f"built for {other.arch}, not {cc.arch}" in result.message


def test_a_spare_file_for_another_machine_is_a_note(env, other):
    env.add("alpha", {"share/alpha/lib/libx.so": other.library("libx.so")})
    results = env.check()
    assert not having(results, "failed")
    assert any(r.message.startswith("note:") for r in results)


def test_a_truncated_library_fails(env, cc):
    env.add("alpha", {"lib/libx.so": cc.library("libx.so").content[:900]})
    assert "damaged" in only(env.check(), "machine").message


def test_a_library_that_only_this_host_has_is_missing(env, cc):
    env.add("alpha", {"bin/tool": cc.program_needing("libz.so.1")})
    result = only(env.check(), "libraries")
    assert (result.status, result.path, result.owner) == ("failed", "bin/tool", "alpha")
    assert "libz.so.1" in result.message


@pytest.mark.parametrize("decoy", ["dangling", "outside", "sysroot", "stubs", "machine", "text"])
def test_what_the_loader_cannot_use_provides_nothing(env, cc, other, decoy):
    user, needed = cc.program_needing("libdep.so.1"), cc.library("libdep.so.1")
    files = {
        "dangling": {"lib/libdep.so.1": link("libdep.so.1.0")},
        "outside": {"lib/libdep.so.1": link(str(cc.folder / "libdep.so.1"))},
        "sysroot": {"x86_64-conda-linux-gnu/sysroot/lib/libdep.so.1": needed},
        "stubs": {"lib/stubs/libdep.so.1": needed},
        "machine": {"lib/libdep.so.1": other.library("libdep.so.1")},
        "text": {"lib/libdep.so.1": "not a library"},
    }
    env.add("alpha", {"bin/tool": user} | files[decoy])
    assert only(env.check(), "libraries").status == "failed"


def test_a_library_needed_by_its_path_must_be_at_that_path(env, cc):
    cc.build("dep.so", "", "-shared", "-Wl,-soname,$ORIGIN/../opt/dep.so")
    env.add("alpha", {"bin/tool": cc.program("dep.so")})
    env.add("misplaced", {"lib/dep.so": cc.library("dep.so")})
    assert only(env.check(), "libraries").status == "failed"
    env.add("dep", {"opt/dep.so": cc.library("dep.so")})
    assert only(env.check(), "libraries").status == "passed"


def test_a_captured_oneapi_directory_provides_libraries(env, cc):
    env.add("alpha", {"bin/tool": cc.program_needing("libmkl_rt.so.2")})
    env.record.oneapi["mkl"] = str(cc.folder)
    assert only(env.check(), "libraries").status == "passed"


@pytest.mark.parametrize(
    ("path", "needed"),
    [
        ("lib/ucx/libuct_cuda.so", "libcudart.so.12"),
        ("lib/libefa-fi.so", "libefa.so.1"),
        ("lib/libwindow.so", "libXft.so.2"),
        ("libexec/alpha/helper", "libwidgets.so.3"),
        (f"{SITE}/horovod/tensorflow/mpi_lib.so", "libtensorflow_framework.so.2"),
    ],
)
def test_an_optional_plugin_is_a_note(env, cc, path, needed):
    env.add("alpha", {path: cc.needing(needed)})
    (note,) = (result for result in env.check() if result.path == path)
    assert note.status == "passed"
    assert note.message.startswith("note:")


def test_an_extension_that_a_framework_loads_only_on_demand_is_optional(env, cc):
    files = {"__init__.py": "from . import _C", "_C.so": cc.extension("_C")}
    files["_rare.abi3.so"] = cc.needing("librare.so.0")
    env.add("pytorch", {f"{SITE}/torch/{name}": file for name, file in files.items()})
    assert not having(env.check(runtime=False), "failed")


def test_horovod_s_binding_for_an_installed_framework_is_not_optional(env, cc):
    env.add("horovod", {f"{SITE}/horovod/torch/mpi_lib.so": cc.needing("libc10.so")})
    env.add("pytorch", {f"{SITE}/torch/__init__.py": ""})
    assert only(env.check(runtime=False), "libraries").status == "failed"


@pytest.mark.parametrize(
    ("library", "version", "too_old", "enough"),
    [
        ("libc.so.6", "GLIBC_2.28", "2.17", "2.28"),
        ("libc.so.6", "GLIBC_2.10", "2.9", "2.17"),
        ("libc.so.6", "GLIBC_ABI_DT_RELR", "2.35", "2.36"),
        ("libstdc++.so.6", "GLIBCXX_3.4.21", "2.17", "2.28"),
        ("libstdc++.so.6", "CXXABI_1.3.13", "2.28", "2.34"),
    ],
)
def test_symbol_versions_are_judged_by_the_target(env, cc, library, version, too_old, enough):
    env.add("alpha", {"lib/libuser.so": cc.needing_version(library, version)})
    env.aim_at(glibc=too_old)
    result = only(env.check(), "symbols")
    assert (result.status, result.owner) == ("failed", "alpha")
    assert too_old in result.message
    assert only(env.check(target=Target(arch=cc.arch, glibc=enough)), "symbols").status == "passed"


@pytest.mark.parametrize(
    ("own", "glibc", "status"), [("3.4.30", "2.17", "passed"), ("3.4.25", "2.39", "failed")]
)
def test_the_environment_s_libstdcxx_counts_and_not_the_system_s(env, cc, own, glibc, status):
    env.add("alpha", {"lib/libuser.so": cc.needing_version("libstdc++.so.6", "GLIBCXX_3.4.29")})
    library = cc.defining("libstdc++.so.6", f"GLIBCXX_{own}")
    env.add(
        "cxx", {"lib/libstdc++.so.6.0": library, "lib/libstdc++.so.6": link("libstdc++.so.6.0")}
    )
    env.aim_at(glibc=glibc)
    assert only(env.check(), "symbols").status == status


@pytest.mark.parametrize(
    ("code", "gpu", "status"),
    [
        (["sm_60 sm_70"], "7.0", "passed"),
        (["sm_70"], "7.5", "passed"),
        (["sm_60", "sm_80"], "8.0", "passed"),
        (["sm_100"], "10.0", "passed"),
        (["sm_70 compute_70"], "8.0", "warning"),
        (["sm_60 sm_70"], "8.0", "failed"),
        (["sm_75 compute_75"], "7.0", "failed"),
        (["sm_90a compute_90a"], "10.0", "failed"),
    ],
)
def test_gpu_code_is_native_ptx_or_absent(env, cc, code, gpu, status):
    env.add("alpha", {"lib/libgpu.so": cc.with_gpu_code(*code)})
    env.aim_at(gpus=(gpu,))
    assert only(env.check(), "cuda").status == status


def test_each_gpu_of_the_target_is_judged(env, cc):
    env.add("alpha", {"lib/libgpu.so": cc.with_gpu_code("sm_70 compute_70")})
    assert only(env.check(), "cuda").status == "skipped"
    env.aim_at(gpus=("6.0", "7.0", "8.0"))
    none, ptx = (result for result in env.check() if result.check == "cuda")
    assert "no code for the P100" in none.message
    assert "only PTX for the A100" in ptx.message
    env.aim_at(gpus=())
    assert "cuda" not in {result.check for result in env.check()}


def lz4(data):
    """Four literal bytes, a match that repeats them twenty times, and the rest as literals."""
    more, rest = divmod(len(data) - 15, 255)
    return b"\x4f\x7fELF\x04\x00\x3d\xf0" + b"\xff" * more + bytes([rest]) + data


@pytest.mark.parametrize(
    ("packing", "pack"), [(0, bytes), (0x8000, zstandard.compress), (0x2000, lz4)]
)
@pytest.mark.parametrize(
    ("code", "content", "is_code"),
    [
        ("sm_52", b"\x7fELF.symtab" + bytes(20_000), False),
        ("sm_52", b"\x7fELF.symtab.text.kernel", True),
        ("compute_90", b".version 8.4\n" + b"\n" * 500, False),
        ("compute_90", b".version 8.4 .entry k", True),
    ],
    ids=["empty cubin", "cubin", "empty PTX", "PTX"],
)
def test_an_entry_is_gpu_code_by_what_it_holds(env, cc, packing, pack, code, content, is_code):
    env.add(
        "alpha", {"lib/libgpu.so": cc.with_gpu_code(code, payload=pack(content), packing=packing)}
    )
    env.aim_at(gpus=("8.0",))
    assert [r.status for r in env.check() if r.check == "cuda"] == ["failed"] * is_code


@pytest.mark.parametrize(
    ("isa", "driver", "status"),
    [
        ((8, 4), "12.2", "failed"),
        ((8, 4), "12.4", "warning"),
        ((8, 7), "12.7", "failed"),
        ((6, 5), "10.2", "warning"),
        ((9, 0), None, "warning"),
    ],
)
def test_ptx_needs_a_driver_as_new_as_its_compiler(env, cc, isa, driver, status):
    env.add("alpha", {"lib/libgpu.so": cc.with_gpu_code("compute_70", isa=isa)})
    env.aim_at(gpus=("8.0",), cuda_driver=driver)
    assert only(env.check(), "cuda").status == status


@pytest.mark.parametrize(
    ("cuda", "gpu", "fails"), [("13.0", "7.0", True), ("13.0", "7.5", False), ("12.6", "3.7", True)]
)
def test_a_cuda_that_dropped_the_gpu_fails(env, cuda, gpu, fails):
    env.stack = replace(env.stack, cuda=cuda)
    env.aim_at(gpus=(gpu,))
    assert bool(having(env.check(), "failed", "cuda")) == fails


@pytest.mark.parametrize(("gpu", "status"), [("7.0", "warning"), ("9.0", "failed")])
def test_a_library_for_newer_gpus_under_one_for_this_gpu_is_a_warning(env, cc, gpu, status):
    env.add("sparse", {"lib/libgpu.so": cc.with_gpu_code("sm_80")})
    section = read_section(cc.with_gpu_code("sm_70 sm_90"), ".nv_fatbin")
    placed = '__attribute__((section(".nv_fatbin"))) const char code[]'
    source = f"{placed} = {{{str(list(section))[1:-1]}}};"
    env.add("frame", {"lib/libframe.so": cc.library("libframe.so", "libgpu.so", source=source)})
    env.aim_at(gpus=(gpu,))
    assert only(env.check(), "cuda").status == status


def read_section(file, name):
    return ELFFile(io.BytesIO(file.content)).get_section_by_name(name).data()


def test_what_is_wrong_with_a_plugin_is_a_note(env, cc):
    env.add("alpha", {"lib/alpha/gpu.so": cc.with_gpu_code("sm_60")})
    env.add("beta", {"lib/beta/new.so": cc.needing_version("libc.so.6", "GLIBC_2.99")})
    env.aim_at(gpus=("8.0",))
    results = env.check()
    assert having(results, "passed") == results
    assert {r.check for r in results if r.message.startswith("note:")} == {"cuda", "symbols"}


def test_a_sysroot_is_known_by_its_c_library(env, cc):
    newer = cc.needing_version("libc.so.6", "GLIBC_2.99")
    env.add("alpha", {"cross/root/usr/lib64/libm.so.6": newer})
    assert only(env.check(), "symbols").status == "failed"
    env.add("libc", {"cross/root/lib64/libc.so.6": cc.library("libc.so.6")})
    assert not having(env.check(), "failed")


def test_a_program_needs_the_symbol_versions_of_any_library(env, cc):
    user = cc.needing_version("libssl.so.3", "OPENSSL_3.2.0")
    env.add("alpha", {"lib/libuser.so": user, "bin/tool": cc.program_needing("libuser.so")})
    env.add("openssl", {"lib/libssl.so.3": cc.defining("libssl.so.3", "OPENSSL_3.0.0")})
    result = only(env.check(), "symbols")
    assert (result.status, result.remedy) == ("failed", "choose a newer openssl")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_the_reader_finds_what_nvcc_was_asked_for(tmp_path, mode):
    (tmp_path / "kernel.cu").write_text("__global__ void set(int *value) { *value = 1; }")
    command = f"{require('nvcc')} -shared -Xcompiler -fPIC -cudart none kernel.cu -o kernel.so"
    command += " -gencode arch=compute_75,code=[sm_80,compute_75]"
    command += " -gencode arch=compute_90a,code=sm_90a"
    if mode != "none":
        command += f" -Xfatbin -compress-all --compress-mode={mode}"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    found = read_elf(str(tmp_path / "kernel.so")).gpu_code
    assert set(map(str, found)) == {"sm_80", "compute_75", "sm_90a"}
    (tmp_path / "kernel.cu").write_text("int host_only() { return 1; }")
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert read_elf(str(tmp_path / "kernel.so")).gpu_code == set()


@pytest.mark.parametrize("program", ["bash", "powerpc64le-linux-gnu-gcc"])
def test_the_reader_agrees_with_pyelftools(program):
    path = require(program)
    if program != "bash":
        asked = [path, "-print-file-name=libgcc_s.so.1"]
        path = subprocess.check_output(asked, text=True).strip()
    with open(path, "rb") as file:
        theirs, ours = ELFFile(file), read_elf(path)
        tags = theirs.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        assert ours.needed == [tag.needed for tag in tags]
        needs = theirs.get_section_by_name(".gnu.version_r").iter_versions()
        expected = {library.name: {v.name for v in versions} for library, versions in needs}
        assert ours.versions_from == expected
    assert ours.versions_from


def test_damage_anywhere_is_either_harmless_or_named(cc, tmp_path):
    sound = cc.needing_version("libc.so.6", "GLIBC_2.28").content
    places = st.integers(20, 1023) | st.integers(len(sound) - 2048, len(sound) - 1)

    @given(st.dictionaries(places, st.integers(0, 255), min_size=1, max_size=40))
    def read_damaged(changes):
        (tmp_path / "damaged").write_bytes(bytes(changes.get(*p) for p in enumerate(sound)))
        with suppress(DamagedElf):
            assert read_elf(str(tmp_path / "damaged")).machine == cc.arch

    read_damaged()


def test_a_file_that_is_not_for_a_cpu_is_left_alone(env, cc):
    cubin = bytearray(cc.library("x").content)
    cubin[18:20] = (190).to_bytes(2, "little")
    env.add("alpha", {"lib/kernel.cubin": File(bytes(cubin), 0o755)})
    assert [result.check for result in env.check()] == ["files", "paths"]


def test_the_manual_lists_every_system_library():
    manual = (REPOSITORY / "docs/reference/checks.md").read_text()
    for group, names in system_libraries.SYSTEM_LIBRARIES.items():
        assert f"| {group} | {', '.join(f'`{name}`' for name in names.split())} |" in manual
