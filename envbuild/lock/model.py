"""What a lock holds: a stack, and the exact packages that were solved for it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple
from urllib.parse import parse_qs, unquote

from envbuild.knowledge.frameworks import framework_of
from envbuild.knowledge.gpu_wheels import most_telling, named_for
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.util.files import digest_of

PYPI_FILES = "${ENVBUILD_PYPI_FILES}"
PYPI_LAYOUT = re.compile(r"/packages/\w\w/\w\w/\w+(?=/[^/]+$)")


class Package(NamedTuple):
    """One locked file, of conda's or pip's.

    `dependencies` maps a name to a conda condition, or for pip to a version specifier. A git
    checkout's `url` reads `git+URL@COMMIT`, perhaps with `#subdirectory=DIR`.
    """

    name: str
    version: str
    manager: Literal["conda", "pip"]
    url: str
    dependencies: dict[str, str]
    sha256: str | None = None
    md5: str | None = None
    build: str = ""
    channel: str = ""
    size: int | None = None
    license: str | None = None
    build_number: int = 0
    constrains: tuple[str, ...] = ()
    timestamp: int | None = None
    track_features: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    # Set where the index's `base_url` keeps the file in another folder.
    index_subdir: str | None = None
    # Only Python states it (CEP 17).
    python_site_packages_path: str | None = None

    @property
    def filename(self) -> str:
        """The name of its file. A git checkout is kept as a bundle."""
        if self.commit:
            return f"{self.name}-{self.commit}.bundle"
        return unquote(self.url.partition("#")[0].partition("?")[0].rpartition("/")[2])

    @property
    def subdir(self) -> str:
        return self.index_subdir or self.url.rsplit("/", 2)[1]

    @property
    def commit(self) -> str | None:
        """The commit of a git checkout, or None for any other package."""
        if not self.url.startswith("git+"):
            return None
        return self.url.partition("#")[0].rpartition("@")[2]

    @property
    def repository(self) -> str:
        """The address that git clones, for a package that has a commit."""
        return self.url.removeprefix("git+").partition("#")[0].rpartition("@")[0]

    @property
    def subdirectory(self) -> str:
        return parse_qs(self.url.partition("#")[2]).get("subdirectory", [""])[0]

    @property
    def built_at(self) -> int:
        """When it was built, in seconds since 1970, or 0. A record has seconds or milliseconds."""
        timestamp = self.timestamp or 0
        return timestamp // 1000 if timestamp > 10**11 else timestamp

    @property
    def needs_build(self) -> bool:
        """Whether it is source code, from which a wheel must be built."""
        return self.manager == "pip" and not self.filename.endswith(".whl")

    @property
    def key(self) -> str:
        """The name of its bytes in the cache. Only other tools' files can lack a hash."""
        return self.sha256 or self.commit or self.md5 or digest_of(self.url)

    def __str__(self) -> str:
        return f"{self.name} {self.version} {self.build}".rstrip()


@dataclass(frozen=True, kw_only=True)
class Lock:
    """The packages of one stack. Its Python is the one that was asked for, if any was."""

    stack: Stack
    packages: tuple[Package, ...]
    source: str | None = None
    portable: bool = False
    # Each channel's name and the base URL of its packages, by priority.
    channels: dict[str, str] = field(default_factory=dict)
    # The specs that envbuild added to the recipe's own: frameworks, Python, libaio and so on.
    implied: tuple[CondaSpec, ...] = ()
    # The Python distributions that pip entries need and conda supplies: name to package, version.
    provided: dict[str, tuple[str, str]] = field(default_factory=dict)
    # For each sdist, the wheels that build it. They are not installed in the environment.
    build_tools: dict[str, tuple[Package, ...]] = field(default_factory=dict)
    # Each sdist that is built in isolation, to the environment's distributions that its build may
    # import. Any other build sees the whole environment.
    isolated_builds: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Each distribution of conda's whose extras the recipe asks for, to what those extras need.
    extra_needs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Where each name or relative path under the recipe's `indexes` led, for the stack's layers.
    indexes: dict[str, str] = field(default_factory=dict)
    # For a pip name, the newer releases that the variant or its target ruled out, with the reason.
    held_back: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def requested(self) -> tuple[CondaSpec, ...]:
        """The conda specs that were solved for: the recipe's own, and then the implied ones."""
        return (*self.stack.dependencies, *self.implied)

    @cached_property
    def conda(self) -> dict[str, Package]:
        return {package.name: package for package in self.packages if package.manager == "conda"}

    @cached_property
    def pip(self) -> dict[str, Package]:
        return {package.name: package for package in self.packages if package.manager == "pip"}

    @property
    def downloads(self) -> list[Package]:
        """Every file that an install needs, with the build tools."""
        tools = [tool for group in self.build_tools.values() for tool in group]
        return list({package.key: package for package in (*self.packages, *tools)}.values())

    @property
    def frameworks(self) -> list[str]:
        """The frameworks among its conda packages."""
        return sorted({name for package in self.conda if (name := framework_of(package))})

    @property
    def has_gpu_wheels(self) -> bool:
        """Whether the name or the version of one of its wheels shows a GPU."""
        return bool(most_telling(named_for(name, p.version) for name, p in self.pip.items()))

    def requirements_of(self, package: Package) -> list[Package]:
        """Return the locked packages that `package` depends on. One of pip's may need conda's."""
        found = []
        for name in package.dependencies:
            if package.manager == "pip" and name in self.pip:
                found.append(self.pip[name])
            elif package.manager == "pip" and name in self.provided:
                name = self.provided[name][0]
                found += [self.conda[name]] if name in self.conda else []
            elif name in self.conda:
                found.append(self.conda[name])
        return found

    def in_dependency_order(self, packages: Iterable[Package]) -> list[Package]:
        """Sort packages so that each follows what it needs.

        Python and pip need each other, and Python comes first.
        """
        wanted = list(packages)
        seen: set[str] = set()
        ordered: list[Package] = []
        pending = [(package, False) for package in reversed(wanted)]
        while pending:
            package, is_ready = pending.pop()
            if is_ready:
                ordered.append(package)
            elif package.url not in seen:
                seen.add(package.url)
                needs = self.requirements_of(package)
                needs = [n for n in needs if (package.name, n.name) != ("python", "pip")]
                pending += [(package, True), *((need, False) for need in reversed(needs))]
        urls = {package.url for package in wanted}
        return [package for package in ordered if package.url in urls]
