"""What is known of each Open-CE release. The versions are in `opence_releases.txt`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from envbuild.knowledge.frameworks import FRAMEWORKS, OPENCE_FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.util.versions import numbers

SOURCES = ("osu", "mit")
RELEASE_NAME = r"(?:current|\d+(?:\.\d+)+)(?:[-_][a-z0-9]+)*"
ARCHES = ("ppc64le", "x86_64")
# The frameworks whose versions tell one release from another. Several releases share a Horovod.
LEADING_FRAMEWORKS = ("tensorflow", "pytorch")
# OSU builds some releases again for one CPU, in a directory with this suffix.
CPU_ONLY_TWIN = "-p10"
_TWINS = {"power8": "-power8", "power10": CPU_ONLY_TWIN, "power11": CPU_ONLY_TWIN}
# What OSU announced, where the table has another version or none.
_ANNOUNCED = {
    "1.3.1": {"horovod": "0.21.0"},
    "1.6.1": {"tensorflow": "2.8.0", "horovod": "0.23.0"},
    "1.11.0": {"horovod": "0.28.1"},
    "1.11.2": {"horovod": "0.28.1"},
    "1.11.5": {"tensorflow": "2.14.1", "horovod": "0.28.1", "deepspeed": "0.15.1"},
}


class ListedBuild(NamedTuple):
    """One CUDA version's build of a release. `capabilities` are its GPUs, or empty if unknown."""

    frameworks: dict[str, str]
    libraries: dict[str, str]
    capabilities: tuple[str, ...]


class ListedRelease(NamedTuple):
    """A release as the table lists it, with its builds by CUDA version."""

    version: str
    python: tuple[str, ...]
    builds: dict[str, ListedBuild]

    @property
    def cuda_choices(self) -> tuple[str, ...]:
        """The fullest CUDA builds first, since the first is the default, and CPU last."""

        def rank(cuda: str) -> tuple[bool, int]:
            return cuda == CPU, -len(self.builds[cuda].frameworks.keys() & OPENCE_FRAMEWORKS)

        return tuple(sorted(self.builds, key=rank))


@cache
def table() -> dict[str, ListedRelease]:
    """Return the known releases, by version."""
    lines = Path(__file__).with_name("opence_releases.txt").read_text().splitlines()
    header, *rows = (line.split() for line in lines if line and not line.startswith("#"))
    found: dict[str, ListedRelease] = {}
    for row in rows:
        cells = {name: cell for name, cell in zip(header, row, strict=True) if cell != "-"}
        version, cuda, python = cells.pop("release"), cells.pop("cuda"), cells.pop("python")
        capabilities = tuple(filter(None, cells.pop("gpus", "").split(",")))
        release = found.setdefault(version, ListedRelease(version, tuple(python.split(",")), {}))
        release.builds[cuda] = ListedBuild(
            {name: cell for name, cell in cells.items() if name in FRAMEWORKS},
            {name: cell for name, cell in cells.items() if name not in FRAMEWORKS},
            capabilities,
        )
    return found


def find(version: str) -> ListedRelease | None:
    return table().get(version)


def build_of(version: str | None, cuda: str) -> ListedBuild | None:
    release = find(version) if version else None
    return release.builds.get(cuda) if release else None


def known_versions(version: str, cuda: str, framework: str) -> list[str]:
    """Return the versions by which a release's framework is recognised, the likeliest first."""
    release = table()[version]
    builds = [release.builds.get(cuda), *release.builds.values()]
    listed = [build.frameworks.get(framework) for build in builds if build]
    return list(dict.fromkeys(filter(None, [*listed, _ANNOUNCED.get(version, {}).get(framework)])))


def capabilities(version: str | None, cuda: str) -> set[str]:
    """Return the GPUs that a build has code for, if known. An unlisted build is as its peers."""
    if build := build_of(version, cuda):
        return set(build.capabilities)
    peers = [build_of(other, cuda) for other in table()] if version in table() else []
    return {level for peer in peers if peer for level in peer.capabilities}


def preference(version: str, python: str | None, cuda: str) -> tuple[object, ...]:
    """Return a key that sorts variants as the table does, then by oldest CUDA and newest Python."""
    release = find(version)
    cudas, pythons = (release.cuda_choices, release.python) if release else ((), ())
    return (
        cuda == CPU,
        (*cudas, cuda).index(cuda),
        numbers(cuda),
        (*pythons, python).index(python),
        [-number for number in numbers(python or "")],
    )


def twin_for(version: str, cpu: str | None) -> str:
    """Return the suffix of the release's twin for this CPU. OSU may or may not have built it."""
    return "" if "-" in version else _TWINS.get((cpu or "").removesuffix("le"), "")


def is_at_least(version: str, *floor: int) -> bool:
    return version.startswith("current") or numbers(version) >= floor


def arches(version: str) -> tuple[str, ...]:
    """Return where the build recipes expect the release. Its channel may serve others."""
    return ARCHES[:1] if find(version) and is_at_least(version, 1, 11) else ARCHES


def companion_channels(version: str) -> tuple[str, ...]:
    """Return the channels that give a release its Python and numpy. None solves alone."""
    return ("conda-forge", "defaults") if is_at_least(version, 1, 8) else ("defaults",)
