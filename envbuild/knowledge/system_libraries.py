"""What a target's nodes are taken to provide, and which files an environment can do without."""

import fnmatch
import re

from envbuild.util.versions import numbers


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns.split()))


# docs/reference/checks.md lists these too, and a test keeps the two alike.
SYSTEM_LIBRARIES = {
    "C library": """
        ld-linux-x86-64.so.2 ld-linux-aarch64.so.1 ld64.so.2 libc.so.6 libm.so.6 libmvec.so.1
        libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2 libanl.so.1 libnsl.so.1
        libcrypt.so.1 libthread_db.so.1
    """,
    "Compiler runtime": "libgcc_s.so.1 libstdc++.so.6",
    "GPU drivers": "libcuda.so* libnvidia-*.so* libnvcuvid.so.1 libze_loader.so.1",
    "Interconnect and scheduler": """
        libibverbs.so.1 librdmacm.so.1 libmlx5.so.1 libnuma.so.1 libudev.so.1 libpmi.so.0
        libpmi2.so.0
    """,
}
SYSTEM = _any_of(" ".join(SYSTEM_LIBRARIES.values()))

# Older packages take these from the system, and load them only to open a window.
DESKTOP = _any_of("""
    libX*.so* libxcb*.so* libxkbcommon*.so* libwayland-*.so* libICE.so* libSM.so* libGL.so*
    libGLU.so* libGLX.so* libEGL.so* libOpenGL.so* libasound.so* libdrm.so* libgbm.so*
""")

# Files that are loaded on demand, by a program that carries on without them.
OPTIONAL = _any_of("""
    */ucx/* */ucc/* */libfabric/* */lib*-fi.so */openmpi/mca_* */pmix/* */prte/* */hwloc/*
    */libmca_common_* */plugins/* */qml/* */sasl2/* */libv4l/* */ossl-modules/* */engines-*/*
    */libcufile_rdma.so* */libcusparseLt.so* */nvshmem_* */libnvshmem* */nsight-*/*
    */libmkl_sycl* */libmkl_blacs_* */libmkl_*_thread.so* */libtbbbind* */libomptarget*
    */libpi_*.so* */libur_adapter_* */libmpijava* */libmpi_shm_heap_proxy.so */mpitune_fast
    */numba/np/ufunc/*pool.* */libbitsandbytes_* */lib*_ffmpeg[0-9].so */_*_ffmpeg[0-9].so
    */lib*_sox.so */_torchaudio_sox.so */libtorchcodec* */pydevd_attach_to_process/*
    */_pydevd_*/* */tensorboard_data_server/bin/server */tests/data/* */testdata/*
""")

# Files to link against or to debug with. Nothing loads them.
NEVER_LOADED = _any_of("*/sysroot/* */stubs/* *.debug *.dbg")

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
    """The newest symbol version of each family that a system with this glibc has."""
    return _SYSTEM_LIBSTDCXX[max(floor for floor in _SYSTEM_LIBSTDCXX if floor <= numbers(glibc))]
