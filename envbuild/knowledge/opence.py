"""What is known of each Open-CE release. The versions are in `opence_releases.txt`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from envbuild.knowledge.frameworks import FRAMEWORKS, OPENCE_FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.util.versions import numbers

SOURCES = ("osu", "mit")


class Build(NamedTuple):
    """`capabilities` are the GPUs built for, and are empty where they are unknown."""

    frameworks: dict[str, str]
    libraries: dict[str, str]
    capabilities: tuple[str, ...]


class Release(NamedTuple):
    version: str
    python: tuple[str, ...]
    builds: dict[str, Build]

    @property
    def cuda_choices(self) -> tuple[str, ...]:
        """The fullest CUDA builds first, since the first is the default, and CPU last."""

        def rank(cuda: str) -> tuple[bool, int]:
            return cuda == CPU, -len(self.builds[cuda].frameworks.keys() & OPENCE_FRAMEWORKS)

        return tuple(sorted(self.builds, key=rank))


@cache
def table() -> dict[str, Release]:
    lines = Path(__file__).with_name("opence_releases.txt").read_text().splitlines()
    header, *rows = (line.split() for line in lines if line and not line.startswith("#"))
    found: dict[str, Release] = {}
    for row in rows:
        cells = {name: cell for name, cell in zip(header, row, strict=True) if cell != "-"}
        version, cuda, python = cells.pop("release"), cells.pop("cuda"), cells.pop("python")
        capabilities = tuple(filter(None, cells.pop("gpus", "").split(",")))
        release = found.setdefault(version, Release(version, tuple(python.split(",")), {}))
        release.builds[cuda] = Build(
            {name: cell for name, cell in cells.items() if name in FRAMEWORKS},
            {name: cell for name, cell in cells.items() if name not in FRAMEWORKS},
            capabilities,
        )
    return found


def find(version: str) -> Release | None:
    return table().get(version)


def build_of(version: str | None, cuda: str) -> Build | None:
    release = find(version) if version else None
    return release.builds.get(cuda) if release else None


def is_at_least(version: str, *floor: int) -> bool:
    return version == "current" or numbers(version) >= floor


def arches(version: str) -> tuple[str, ...]:
    """OSU stopped building for x86 after 1.10."""
    return ("ppc64le",) if find(version) and is_at_least(version, 1, 11) else ("ppc64le", "x86_64")


def companion_channels(version: str) -> tuple[str, ...]:
    """No release solves alone: Python and numpy come from these."""
    return ("conda-forge", "defaults") if is_at_least(version, 1, 8) else ("defaults",)
