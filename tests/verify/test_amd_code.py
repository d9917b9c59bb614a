"""Reading clang's offload bundles."""

import json
import mmap
import random
import subprocess
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.elf.gpu_code import GpuCode
from envbuild.elf.offload_bundles import read_bundles
from envbuild.elf.reader import Elf, read_elf
from envbuild.util import host
from tests.support.gpu_sections import bundle, compressed, fatbin
from tests.support.tools import require
from tests.verify.planted import Compiler

FORMS = [(version, method) for version in (1, 2, 3) for method in ("zlib", "zstd")]
NOISE = random.Random(0).randbytes(300_000)


def read(section):
    with mmap.mmap(-1, len(section) + 64) as data:
        data.write(section)
        return set(map(str, read_bundles(data, 0, len(section))))


def code_in(file):
    return set(map(str, read_elf(str(file)).gpu_code))


@pytest.mark.parametrize("form", [None, *FORMS], ids=str)
@pytest.mark.parametrize("padding", [b"", bytes(4001)], ids=["tight", "padded"])
def test_every_bundle_of_a_section_is_read_and_none_that_only_lies_in_its_code(form, padding):
    decoy = NOISE + bundle("gfx803") + NOISE
    first, last = bundle("gfx90a:sramecc+:xnack- gfx9-4-generic", decoy), bundle("amdgcnspirv")
    if form:
        first, last = compressed(first, *form), compressed(last, *form)
    found = read(padding.join([first, bundle("gfx1100"), last, b""]))
    assert found == {"gfx90a:sramecc+:xnack-", "gfx9-4-generic", "gfx1100", "amdgcnspirv"}


@pytest.mark.parametrize("kind", ["hip-amdgcn-amd-amdhsa-", "hipv4-amdgcn-amd-amdhsa-unknown-"])
def test_other_releases_of_clang_spell_an_entry_otherwise(kind):
    assert read(bundle("gfx906", kind=kind)) == {"gfx906"}


def test_an_empty_entry_is_no_code():
    assert read(bundle("gfx906", b"") + bundle("gfx908")) == {"gfx908"}


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_large_bundle_is_never_whole_in_memory(form):
    section = compressed(bundle("gfx942", NOISE * 100), *form)
    with mmap.mmap(-1, len(section)) as data:
        data.write(section)
        tracemalloc.start()
        found = read_bundles(data, 0, len(section))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert found == {GpuCode(False, "gfx942")}
    assert peak < len(NOISE) * 50


@given(st.sampled_from([None, *FORMS]), st.dictionaries(st.integers(0, 140), st.integers(0, 255)))
def test_a_damaged_bundle_does_not_hide_those_before_it(form, changes):
    sound = compressed(bundle("gfx942"), *form) if form else bundle("gfx942")
    damaged = bytes(changes.get(*pair) for pair in enumerate(sound))
    assert "gfx90a" in read(bundle("gfx90a") + damaged)


@pytest.mark.parametrize(
    ("code", "served"),
    [
        (GpuCode(False, "gfx90a", ":xnack-"), ["gfx90a"]),
        (GpuCode(False, "gfx9-4-generic"), ["gfx942", "gfx950"]),
        (GpuCode(False, "gfx9-generic"), ["gfx906"]),
        (GpuCode(True, "amdgcnspirv"), ["gfx906", "gfx90a", "gfx942", "gfx950", "gfx1100"]),
        (GpuCode(True, "7.0"), ["7.0", "9.0"]),
        (GpuCode(False, "9.0"), ["9.0"]),
    ],
    ids=str,
)
def test_code_serves_only_its_own_vendor_s_gpus(code, served):
    gpus = ["7.0", "9.0", "gfx906", "gfx90a", "gfx942", "gfx950", "gfx1100", "pvc"]
    assert [gpu for gpu in gpus if code.serves(gpu)] == served


def test_both_vendors_code_survives_the_store(tmp_path):
    cc = Compiler(host.arch(), tmp_path)
    (tmp_path / "nvidia").write_bytes(fatbin("compute_70"))
    (tmp_path / "nvidia.s").write_text('.section .nv_fatbin, "a"; .incbin "nvidia"\n')
    cc.holding(".hip_fatbin", compressed(bundle("gfx90a:xnack-")), "both.so", "nvidia.s")
    elf = read_elf(str(tmp_path / "both.so"))
    assert set(map(str, elf.gpu_code)) == {"compute_70", "gfx90a:xnack-"}
    assert Elf.from_plain(json.loads(json.dumps(elf.plain()))) == elf


@pytest.mark.slow
def test_the_reader_finds_what_hipcc_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    kernel = "#include <hip/hip_runtime.h>\n__global__ void set(int *value) { *value = 1; }"
    command = [require("hipcc"), "-shared", "-fPIC", "kernel.hip", "-o", "kernel.so"]
    command += ["--offload-arch=gfx90a:xnack-", "--offload-arch=gfx1030"]
    for source, expected in {kernel: {"gfx90a:xnack-", "gfx1030"}, "int host_only;": set()}.items():
        (tmp_path / "kernel.hip").write_text(source)
        subprocess.run(command, cwd=tmp_path, check=True)
        assert code_in(tmp_path / "kernel.so") == expected


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-compress"]], ids=["plain", "compressed"])
def test_the_reader_finds_what_clang_bundled(tmp_path, options):
    (tmp_path / "code").write_bytes(NOISE)
    targets = ["gfx90a:xnack+", "gfx10-3-generic"]
    names = ["host-x86_64-unknown-linux-gnu", *(f"hipv4-amdgcn-amd-amdhsa--{t}" for t in targets)]
    command = [require("clang-offload-bundler-19"), "-type=o", f"-targets={','.join(names)}"]
    command += ["-input=/dev/null", "-input=code", "-input=code", "-output=bundle", *options]
    subprocess.run(command, cwd=tmp_path, check=True)
    section = (tmp_path / "bundle").read_bytes()
    assert section.startswith(b"CCOB") == bool(options)
    assert read(section + bundle("gfx942")) == {*targets, "gfx942"}
