"""Architectures and CPUs, under the names that people use.

A target names its CPU as gcc does, and conda packages name it as archspec does (CEP 30).
"""

import re

from envbuild.errors import BadInput, Place

SUBDIRS = {"ppc64le": "linux-ppc64le", "x86_64": "linux-64", "aarch64": "linux-aarch64"}
_ARCHES = (
    {arch: arch for arch in SUBDIRS}
    | {subdir: arch for arch, subdir in SUBDIRS.items()}
    | {"ppc64el": "ppc64le", "amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}
)

# Where archspec has no entry for a CPU, this gives the newest one whose code the CPU runs.
_GCC_NAMES = {
    "nehalem": "corei7",
    "sandybridge": "corei7-avx",
    "ivybridge": "core-avx-i",
    "haswell": "core-avx2",
    "skylake": "alderlake raptorlake meteorlake arrowlake arrowlake-s lunarlake pantherlake "
    "gracemont sierraforest grandridge clearwaterforest",
    "westmere": "silvermont slm goldmont goldmont-plus tremont",
    "core2": "atom bonnell",
    "mic_knl": "knl knm",
    "cascadelake": "cooperlake",
    "icelake": "icelake-client icelake-server tigerlake rocketlake",
    "sapphirerapids": "emeraldrapids graniterapids graniterapids-d diamondrapids",
    "x86_64": "k8 opteron athlon64 k8-sse3 opteron-sse3 btver1",
    "x86_64_v2": "btver2",
    "k10": "amdfam10 barcelona",
    "bulldozer": "bdver1",
    "piledriver": "bdver2",
    "steamroller": "bdver3",
    "excavator": "bdver4",
    "zen": "znver1",
    "thunderx2": "thunderx2t99",
    "neoverse_v2": "grace",
    "m1": "apple-m1",
    "m2": "apple-m2",
    "ppc64le": "powerpc64le",
    "power10le": "power11",
}
_ARCHSPEC_NAMES = {gcc: name for name, names in _GCC_NAMES.items() for gcc in names.split()}
_WITH_AVX512 = "x86_64_v4 skylake_avx512 cascadelake cannonlake icelake sapphirerapids zen4 zen5"
_WITH_AVX2 = "x86_64_v3 haswell broadwell skylake mic_knl excavator zen zen2 zen3"
_WITH_SSE4 = "x86_64_v2 nehalem westmere sandybridge ivybridge bulldozer piledriver steamroller"
# RHEL's kernels for POWER all have these, and so have some for ARM, such as RHEL 8's.
LARGE_PAGE = 65536
# How archspec's names start, and some that people write in their place.
_FAMILIES = {
    "ppc64le": r"power|ppc|p\d+$",
    "aarch64": r"aarch|arm|neoverse|cortex|thunderx|a64fx|ampere|graviton|carmel|tsv|apple|m\d$",
    "x86_64": r"x86|amd|intel|xeon|epyc|zen|k10|core|mic_|nocona|nehalem|westmere|bulldozer"
    r"|piledriver|steamroller|excavator|rome|milan|genoa|\w+(bridge|well|lake|rapids)",
}


def known_arch(name: str) -> str | None:
    """Return the architecture that a name such as `amd64` or `linux-64` means, if it is served."""
    return _ARCHES.get(name.strip().lower())


def parse_arch(name: str, place: Place | None = None) -> str:
    if arch := known_arch(name):
        return arch
    raise BadInput(
        f"unknown architecture '{name}'", place=place, hint=f"choose from: {', '.join(SUBDIRS)}"
    )


def arch_of(cpu: str) -> str | None:
    """Return the architecture of a CPU, where its name tells."""
    name = archspec_name("", cpu)
    return next((arch for arch, start in _FAMILIES.items() if re.match(start, name)), None)


def archspec_name(arch: str, cpu: str | None) -> str:
    """Return archspec's name for a CPU that is named as gcc does."""
    if cpu in (None, "native", "generic"):
        return arch
    name = str(cpu).partition("+")[0]  # On ARM, extensions may follow.
    if name in _ARCHSPEC_NAMES:
        return _ARCHSPEC_NAMES[name]
    if name.startswith("power"):
        return name.removesuffix("le") + "le"
    if name.startswith("armv"):
        return {"armv8-a": "aarch64", "armv9-a": "armv9.0a"}.get(name, name.replace("-", ""))
    return name.replace("znver", "zen").replace("-", "_")


def hwcaps_of(arch: str, cpu: str | None) -> list[str]:
    """Return the subdirectories of `glibc-hwcaps` that the loader tries on a CPU, best first."""
    name = archspec_name(arch, cpu)
    if power := re.match(r"power(\d+)", name):
        return [f"power{level}" for level in (10, 9) if level <= int(power[1])]
    for level, names in ((4, _WITH_AVX512), (3, _WITH_AVX2), (2, _WITH_SSE4)):
        if name in names.split():
            return [f"x86-64-v{each}" for each in range(level, 1, -1)]
    return []


def is_beyond(arch: str, cpu: str | None, level: str | None) -> bool:
    """Return whether code for `cpu` certainly needs more than a host of that `cpu_level` has."""
    name = archspec_name(arch, cpu)
    wanted, present = (re.match(r"power(\d+)", text or "") for text in (name, level))
    if wanted and present:
        return int(wanted[1]) > int(present[1])
    return name in _WITH_AVX512.split() and level not in (None, "x86-64-v4")
