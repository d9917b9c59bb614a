"""Choosing versions with uv, and making up for what uv cannot know or read.

uv sees what conda supplies, or could supply, as stubs: wheels that have only metadata.
"""

import re
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envbuild.fetch import uv_messages
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import (
    ReleaseMetadata,
    readable_requirements,
    setup_argument,
    stated_requirements,
)
from envbuild.fetch.packages import fetch_package
from envbuild.fetch.sources import unpack_source
from envbuild.fetch.uv import Uv
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.lock.model import Lock
from envbuild.model.build import all_build_settings
from envbuild.model.requirements import PipLine, canonical_name
from envbuild.solve.pip.build_choice import BuildChooser
from envbuild.solve.pip.files import NOTHING_KEPT, FileChooser, InspectedFile
from envbuild.solve.pip.provided import as_version, conda_distributions, extra_requirements
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.unread_wheels import UnreadWheelReader
from envbuild.util.files import remove

MAX_ROUNDS = 60
# For a distribution that conda supplies, the versions that it could supply instead.
Offers = Mapping[str, Collection[Version]]


class ChosenVersions(NamedTuple):
    """The versions that uv chose.

    `needs` has the names that each distribution needs. The recipe's own are under "". `met` are all
    the names that uv came across.
    """

    pins: dict[str, str]
    needs: dict[str, list[str]]
    absent_extras: list[tuple[str, str]]
    yanked: Collection[str]
    extras: dict[str, list[str]]
    met: Collection[str]

    def version(self, name: str) -> str:
        """Return a distribution's version. It is empty for one that is named by URL."""
        return self.pins.get(name, "").partition(" @ ")[0].partition("==")[2]


class VersionChooser:
    """Runs uv until its choice suits the target.

    What the request's lock already holds, from conda or from pip, is `given`. The caller sets
    `kept` to the files of an earlier lock.
    """

    def __init__(self, fetcher: Fetcher, request: PipRequest, folder: Path) -> None:
        self._fetcher, self._lock, self._folder = fetcher, request.lock, folder
        self._constraints = request.constraints
        self.uv = Uv(fetcher, request.lock)
        self.files = FileChooser(fetcher, request, self.uv, folder)
        self.provided = conda_distributions(fetcher, request.lock)
        self.given = {name: ReleaseMetadata(name, at) for name, (_, at) in self.provided.items()}
        self.given |= {
            name: ReleaseMetadata(name, p.version) for name, p in request.lock.pip.items()
        }
        self.uv.from_source -= self.given.keys()
        self.wheel_reader = UnreadWheelReader(self.uv, self.files, self.given)
        self.kept = NOTHING_KEPT
        self.builds = BuildChooser(fetcher, request, self.uv, self.files)
        self._extras_read: set[str] = set()

    def choose(
        self,
        lines: Sequence[str],
        limits: Sequence[str],
        preferred: Sequence[str],
        offers: Offers | None = None,
    ) -> ChosenVersions:
        """Choose versions for `lines` within the constraints `limits`, or raise `UvRefusal`.

        The pins in `preferred` are kept where they fit. A given distribution may take the versions
        that `offers` lists for it, and is free if that list is empty.
        """
        self.builds.start()
        for _ in range(MAX_ROUNDS):
            try:
                choice = self._compile(lines, limits, preferred, offers or {})
                self.builds.require_kept(choice.met, choice.pins)
            except UvRefusal as refusal:
                among_stubs = any((offers or {}).values())
                if self._learn_from(refusal, lines, among_stubs=among_stubs):
                    continue
                if self.builds.give_way(refusal):
                    continue
                raise
            versions = {name: choice.version(name) for name in choice.pins}
            given = {name: release.version for name, release in self.given.items()}
            if not (self._read_extras(choice) or self.builds.review(versions, given, self.kept)):
                return choice
        raise UvRefusal(f"gave up after {MAX_ROUNDS} rounds of ruling out versions")

    def _compile(
        self, lines: Sequence[str], limits: Sequence[str], preferred: Sequence[str], offers: Offers
    ) -> ChosenVersions:
        """Run uv once, with all that has been ruled out so far."""
        constraints = [
            *(
                f"{name} @ {_write_stub(self._folder / 'conda', given).as_uri()}"
                for name, given in self.given.items()
                if name not in offers
            ),
            *(f"{name}>={min(at)},<={max(at)}" for name, at in offers.items() if at),
            *self._constraints,
            *limits,
            *(pin.replace("==", "!=") for pin in self.files.unfit),
            *self.builds.constraints,
        ]
        staying = [f"{name}=={self.given[name].version}" for name in offers]
        files = {
            "constraints.txt": constraints,
            "free.txt": [name for name, versions in offers.items() if not versions],
        }
        for name, content in files.items():
            (self._folder / name).write_text("\n".join(content))
        options = ["-c", "constraints.txt", "--excludes", "free.txt", "--no-strip-extras"]
        if offers or self._lock.stack.pip.has("--no-binary"):  # uv might take an sdist over a stub.
            options += [f"--only-binary={name}" for name in self.given]
        stubs = [self.given[n]._replace(version=str(v)) for n, at in offers.items() for v in at]
        index = _write_stub_index(self._folder / "offers", stubs) if stubs else None
        if index and self._lock.stack.pip.has("--no-index"):
            options.append("--find-links=offers/files")
        pins = [*preferred, *staying]
        answer = self.wheel_reader.resolve(
            lambda: self.uv.compile(
                self._folder, lines, *options, first_index=index, preferred=pins
            ),
            lines,
            self.kept,
        )
        return ChosenVersions(
            *uv_messages.parse_pins(answer.output),
            uv_messages.absent_extras(answer.messages),
            uv_messages.yanked(answer.messages),
            uv_messages.chosen_extras(answer.output),
            answer.wanted,
        )

    def _learn_from(self, refusal: UvRefusal, lines: Sequence[str], *, among_stubs: bool) -> bool:
        """Work around a release that uv cannot read or build, and return whether to try again."""
        unread = refusal.unreadable
        if refusal.unbuilt:
            name = canonical_name(re.split("[= ]", refusal.unbuilt)[0])
            is_url = " @ " in refusal.unbuilt
            known = len(self.files.unfit)
            if not is_url and self.files.choose([refusal.unbuilt]) is None:
                return len(self.files.unfit) > known
            # Such a build may need the environment or the cluster, which do not exist here.
            # Among offers, uv takes their stubs for build tools. A later solve builds it truly.
            stack = self._lock.stack
            if among_stubs or name in all_build_settings(stack.build, stack.pip) or stack.uses:
                named = (x for x in lines if PipLine(x).name == name)
                unread = [next(named, refusal.unbuilt) if is_url else refusal.unbuilt]
        new = [pin for pin in unread if pin not in self.uv.metadata]
        for pin in new:
            self.uv.metadata[pin] = ReleaseMetadata(re.split(r"[=@ \[]", pin)[0], _version_in(pin))
            for item in (self.files.choose([pin], checked=False) or {}).values():
                self.uv.metadata[pin] = _stated_metadata(
                    self._fetcher, self._lock, item, quiet=among_stubs
                )
        return bool(new)

    def _read_extras(self, choice: ChosenVersions) -> bool:
        """Give stubs the extras that were asked for, and return whether to try again.

        A conda package is fetched for its metadata only at this point.
        """
        names = {name for name, _ in choice.absent_extras if name in self.provided}
        names -= self._extras_read
        for name in names:
            requires = extra_requirements(self._fetcher, self._lock, self.provided[name][0], name)
            self.given[name] = self.given[name]._replace(requires=requires)
        self._extras_read |= names
        return any(self.given[name].requires for name in names)


def _version_in(pin: str) -> str:
    return pin.partition("@")[0].partition("==")[2] or "0"


def _stated_metadata(
    fetcher: Fetcher, lock: Lock, item: InspectedFile, *, quiet: bool = False
) -> ReleaseMetadata:
    """Return the metadata of a release that uv cannot read, or cannot build on this host."""
    package = item.package
    requires: list[str] | None = item.metadata.get_all("Requires-Dist", [])
    versions = [item.metadata["Version"], package.version]
    if package.needs_build:
        with tempfile.TemporaryDirectory() as folder:
            tree = unpack_source(package, fetch_package(fetcher, lock, package), Path(folder))
            requires = stated_requirements(tree)
            if package.version == "0":
                versions.insert(1, setup_argument(tree, "metadata", "version"))
    if requires is None and not quiet:
        fetcher.reporter.warning(
            f"only its build can tell what {package.name} needs: list that under `pip`"
        )
    version = next((str(v) for v in versions if as_version(str(v))), "0")
    return ReleaseMetadata(
        package.name, version, tuple(map(str, readable_requirements(requires or [])))
    )


def _write_stub(folder: Path, metadata: ReleaseMetadata) -> Path:
    """Write a wheel that has only metadata, and return its path."""
    version = Version(metadata.version)
    stem = f"{metadata.name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {metadata.name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in metadata.extras]
    lines += [f"Requires-Dist: {line}" for line in metadata.requires]
    # uv would remember a stub that had no requirements by its path.
    path = folder / ("with-extras" if metadata.requires else "") / f"{stem}-py3-none-any.whl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, ""]))
    return path


def _write_stub_index(folder: Path, releases: Iterable[ReleaseMetadata]) -> str:
    """Write a simple index of stubs, and return its URL."""
    links: dict[str, list[str]] = {}
    for release in releases:
        url = _write_stub(folder / "files", release).as_uri()
        link = f'<a href="{url}" data-upload-time="2000-01-01T00:00:00Z">{url.split("/")[-1]}</a>'
        links.setdefault(release.name, []).append(link)
    index = folder / "simple"
    remove(index)
    index.mkdir(parents=True)
    for name, lines in links.items():
        (index / name).mkdir()
        (index / name / "index.html").write_text("\n".join(lines))
    return index.as_uri()
