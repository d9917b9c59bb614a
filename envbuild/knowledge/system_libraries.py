"""The libraries, and their symbol versions, that a target's nodes are taken to provide."""

import fnmatch
import re
from collections.abc import Iterable

from envbuild.util.versions import numbers


def _any_of(patterns: str) -> re.Pattern[str]:
    """Return a regular expression for shell patterns that stand between blanks."""
    return re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns.split()))


# docs/reference/checks.md lists these too, and a test keeps the two alike.
SYSTEM_LIBRARIES = {
    "C library": """
        ld-linux-x86-64.so.2 ld-linux-aarch64.so.1 ld64.so.2 libc.so.6 libm.so.6 libmvec.so.1
        libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2 libanl.so.1 libnsl.so.1
        libcrypt.so.1 libthread_db.so.1
    """,
    "Compiler runtime": "libgcc_s.so.1 libstdc++.so.6",
    "GPU drivers": """
        libcuda.so* libnvidia-*.so* libnvcuvid.so.1 libdrm.so.2 libdrm_amdgpu.so.1
        libze_loader.so.1 libze_intel_gpu.so.1
    """,
    "Interconnect and scheduler": """
        libibverbs.so.1 librdmacm.so.1 libmlx5.so.1 libnuma.so.1 libudev.so.1 libpmi.so.0
        libpmi2.so.0
    """,
    "X11 and OpenGL": """
        libX11.so.6 libxcb.so.1 libXext.so.6 libXrender.so.1 libICE.so.6 libSM.so.6 libGL.so.1
    """,
}
SYSTEM = _any_of(" ".join(SYSTEM_LIBRARIES.values()))
GPU_DRIVERS = _any_of(SYSTEM_LIBRARIES["GPU drivers"])
DISPLAY = _any_of(SYSTEM_LIBRARIES["X11 and OpenGL"])

# What a manylinux tag lets a wheel take from the system besides: PEP 599, and auditwheel's policy.
MANYLINUX_LIBRARIES = """
    libglib-2.0.so.0 libgobject-2.0.so.0 libgthread-2.0.so.0 libz.so.1 libexpat.so.1 libatomic.so.1
"""
MANYLINUX = _any_of(MANYLINUX_LIBRARIES)

# What an external of each kind is taken to supply, where it does not list its `libraries`.
MPI_LIBRARIES = ("libmpi*", "libopen-*", "libpmix.so*", "libfabric.so*")
CUDA_LIBRARIES = (
    "libcudart.so*",
    "libcublas*.so*",
    "libcufft*.so*",
    "libcurand.so*",
    "libcusolver*.so*",
    "libcusparse.so*",
    "libcupti.so*",
    "libcufile.so*",
    "libnpp*.so*",
    "libnvrtc*.so*",
    "libnvJitLink.so*",
    "libnvjpeg.so*",
    "libnvToolsExt.so*",
    "libnvvm.so*",
)

_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI)_([\d.]+)")
_VERSION_ALIASES = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}

# The libstdc++ of the most conservative distribution with each glibc: RHEL 7, RHEL 8,
# Ubuntu 20.04, RHEL 9, Ubuntu 22.04 and Ubuntu 24.04.
_SYSTEM_LIBSTDCXX = {
    (0,): {"GLIBCXX": "3.4.19", "CXXABI": "1.3.7"},
    (2, 28): {"GLIBCXX": "3.4.25", "CXXABI": "1.3.11"},
    (2, 31): {"GLIBCXX": "3.4.28", "CXXABI": "1.3.12"},
    (2, 34): {"GLIBCXX": "3.4.29", "CXXABI": "1.3.13"},
    (2, 35): {"GLIBCXX": "3.4.30", "CXXABI": "1.3.13"},
    (2, 39): {"GLIBCXX": "3.4.33", "CXXABI": "1.3.15"},
}


def system_libstdcxx(glibc: str) -> dict[str, str]:
    """Return the newest symbol version of each family on a system with this glibc."""
    return _SYSTEM_LIBSTDCXX[max(floor for floor in _SYSTEM_LIBSTDCXX if floor <= numbers(glibc))]


def newest_versions(versions: Iterable[str]) -> dict[str, str]:
    """Return the newest of the symbol versions in each family, such as {"GLIBC": "2.17"}."""
    matches = (_VERSION.fullmatch(_VERSION_ALIASES.get(name, name)) for name in versions)
    pairs = [(match[1], match[2]) for match in matches if match]
    return dict(sorted(pairs, key=lambda pair: numbers(pair[1])))
