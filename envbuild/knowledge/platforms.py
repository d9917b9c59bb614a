"""Architectures, under the names that people use."""

from envbuild.errors import BadInput, Place

SUBDIRS = {"ppc64le": "linux-ppc64le", "x86_64": "linux-64", "aarch64": "linux-aarch64"}
_ARCHES = (
    {arch: arch for arch in SUBDIRS}
    | {subdir: arch for arch, subdir in SUBDIRS.items()}
    | {"ppc64el": "ppc64le", "amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}
)


def known_arch(name: str) -> str | None:
    return _ARCHES.get(name.strip().lower())


def parse_arch(name: str, place: Place | None = None) -> str:
    if arch := known_arch(name):
        return arch
    raise BadInput(
        f"unknown architecture '{name}'", place=place, hint=f"choose from: {', '.join(SUBDIRS)}"
    )
