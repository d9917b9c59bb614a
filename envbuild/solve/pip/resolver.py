"""Resolving the pip half of a lock. What conda supplies is fixed, and is never installed twice."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuild.errors import Unsatisfiable, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import BrokenLimit, broken_limits, readable_requirements
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.solve.pip.conda_metadata import conda_requirements
from envbuild.solve.pip.explain import explain_refusal, refuse_hopeless, unknown_extra
from envbuild.solve.pip.files import NOTHING_KEPT, InspectedFile, KeptPackages
from envbuild.solve.pip.gpu_review import GpuReview
from envbuild.solve.pip.request import PipRequest, TargetRequirement
from envbuild.solve.pip.versions import MAX_ROUNDS, ChosenVersions, Offers, VersionChooser
from envbuild.util import urls
from envbuild.util.urls import Location

T = TypeVar("T")


class PipSolution(NamedTuple):
    """A lock with its pip packages, and how they were chosen.

    `heeded` are the limits in conda's metadata that changed the choice, and `broken` those that no
    choice could meet.
    """

    lock: Lock
    choice: ChosenVersions
    chooser: VersionChooser
    heeded: list[BrokenLimit]
    broken: list[BrokenLimit]
    gpus: GpuReview


class PipResolver:
    """Adds what the stack's pip lines need to `lock`, whose own packages all stay as they are.

    `folder` is for scratch files. `updates` name what must not stay as in `previous`.
    """

    def __init__(
        self,
        fetcher: Fetcher,
        lock: Lock,
        folder: Path,
        previous: Lock | None = None,
        updates: Sequence[str] = (),
    ) -> None:
        self.lock, self._base, self._updates = lock, fetcher.base, list(updates)
        self._fetcher, self._request = fetcher, PipRequest(lock)
        # The requirements of conda's distributions. Those that are not put here are read.
        self.stated: dict[str, list[str]] = {}
        self._heeded: list[BrokenLimit] = []
        refuse_hopeless(self._request)
        self.chooser = VersionChooser(fetcher, self._request, folder)
        self._moving = {canonical_name(Requirement(update).name) for update in updates}
        old = previous.pip if previous else {}
        staying = {name: package for name, package in old.items() if name not in self._moving}
        self._kept = KeptPackages(staying, previous.stack if previous else None)
        self.chooser.kept = self._kept
        if previous:
            self.chooser.uv.router.locked = {package.filename for package in previous.downloads}
        self._lines = [self._line(wanted) for wanted in self._request.wanted]

    def solve(self) -> PipSolution:
        """Return the lock with the pip packages, or raise `Unsatisfiable`."""
        try:
            choice, found = self._with_minimal_changes(self._choose_files, {})
            while lines := self._lines_for_extras(found):
                self._lines = [*lines, *self._lines]
                choice, found = self._with_minimal_changes(self._choose_files, {})
        except UvRefusal as refusal:
            raise explain_refusal(self._fetcher, refusal, self.lock, self.chooser) from None
        choice, found = self._within_condas_limits(choice, found)
        sources = self.chooser.uv.from_source & found.keys()
        if wheels := sorted(name for name in sources if not found[name].package.needs_build):
            raise Unsatisfiable(
                f"a pip line names a wheel of {abridge(wheels)}, which lacks the build settings",
                hint="name its sdist or its git repository, or remove the settings",
            )
        added = [self._with_dependencies(found[name], choice) for name in sorted(found)]
        used = {name for names in choice.needs.values() for name in names}
        provided = {name: by for name, by in sorted(self.chooser.provided.items()) if name in used}
        lock = replace(
            self.lock,
            packages=(*self.lock.packages, *added),
            provided=self.lock.provided | provided,
            extra_needs={n: tuple(sorted(choice.needs[n])) for n in provided if n in choice.needs},
        )
        gpus = GpuReview(self._fetcher, lock, found, self.chooser.builds)
        broken = self._broken_limits(found)
        return PipSolution(lock, choice, self.chooser, self._heeded, broken, gpus)

    def versions_given(self, offers: Offers) -> ChosenVersions | None:
        """Return what pip would choose if conda could supply these versions instead."""

        def choose(limits: list[str], preferred: list[str]) -> ChosenVersions:
            return self.chooser.choose(self._lines, limits, preferred, offers)

        try:
            return self._with_minimal_changes(choose, offers)
        except (UvRefusal, Unsatisfiable):
            return None

    def _lines_for_extras(self, found: dict[str, InspectedFile]) -> list[str]:
        """Return a line against each release that lacks an extra which the newest one has.

        uv falls back on such a release when it cannot meet the extra. If the newest lacks it too,
        this raises `Unsatisfiable`.
        """
        added = []
        for wanted in self._request.wanted:
            item, requirement = found.get(wanted.name or ""), wanted.line.requirement
            if not (item and requirement) or item.package.needs_build:
                continue
            name, version = item.package.name, item.package.version
            for extra in sorted(requirement.extras):
                if canonical_name(extra) not in item.extras:
                    lines = [] if requirement.url else [f"{name}{wanted.specifier}"]
                    newest = self.chooser.files.wheels(lines, NOTHING_KEPT).get(name, item)
                    if canonical_name(extra) not in newest.extras:
                        raise unknown_extra(wanted, item, extra)
                    # Unless it kept this release, uv has tried the others. A pin makes it say why.
                    is_kept = name in self._kept.packages
                    bound = (
                        f">{Version(version).public}" if is_kept else f"=={newest.package.version}"
                    )
                    added.append(f"{name}[{extra}]{bound}")
        return added

    def _within_condas_limits(
        self, choice: ChosenVersions, found: dict[str, InspectedFile]
    ) -> tuple[ChosenVersions, dict[str, InspectedFile]]:
        """Choose again under each limit in conda's metadata that the choice breaks, if uv can.

        A limit is only a constraint, so it adds no package.
        """
        if found:
            provided = self.chooser.provided.items()
            unread = {name: supplier for name, (supplier, _) in provided if name not in self.stated}
            self.stated |= conda_requirements(self._fetcher, self.lock, unread)
        tried: set[str] = set()
        while untried := [x for x in self._broken_limits(found) if x.constraint not in tried]:
            tried.add(untried[0].constraint)
            self._heeded.append(untried[0])
            try:
                choice, found = self._with_minimal_changes(self._choose_files, {})
            except (UvRefusal, Unsatisfiable):
                self._heeded.pop()
        return choice, found

    def _broken_limits(self, found: dict[str, InspectedFile]) -> list[BrokenLimit]:
        versions = {name: item.package.version for name, item in found.items()}
        return list(broken_limits(self.stated, versions, self._request.markers))

    def _with_minimal_changes(
        self, choose: Callable[[list[str], list[str]], T], offers: Offers
    ) -> T:
        """Call `choose` so that the earlier lock's versions stay, but for the updates.

        `choose` gets the constraints and the preferred pins.
        """
        kept = (p for p in self._kept.packages.values() if p.name not in self.chooser.given)
        pins = [f"{p.name}=={p.version}" for p in kept]
        limits = [*self._updates, *(limit.constraint for limit in self._heeded)]
        if self._moving and pins:
            # uv takes a yanked release only where it is preferred. Any other would hold it back.
            yanked = self.chooser.choose(self._lines, limits, pins, offers).yanked
            allowed = [pin for pin in pins if pin.partition("==")[0] in yanked]
            furthest = self.chooser.choose(self._lines, limits, allowed, offers)
            limits += [furthest.pins[name] for name in self._moving if furthest.version(name)]
        if pins:
            with suppress(UvRefusal):
                return choose([*limits, *pins], pins)
        return choose(limits, pins)

    def _choose_files(
        self, limits: list[str], preferred: list[str]
    ) -> tuple[ChosenVersions, dict[str, InspectedFile]]:
        """Choose versions and their files, and again while a release turns out to be unfit."""
        files = self.chooser.files
        for _ in range(MAX_ROUNDS):
            choice, known = self.chooser.choose(self._lines, limits, preferred), len(files.unfit)
            pins = [pin for name, pin in choice.pins.items() if name not in self.chooser.given]
            if (found := files.choose(pins, self._kept)) is not None:
                return choice, found
            if len(files.unfit) == known:  # It is named by URL, so there is no other.
                break
        raise UvRefusal(f"no usable release is left after {', '.join(files.unfit)}")

    def _line(self, wanted: TargetRequirement) -> str:
        """Return the requirement as uv gets it. A branch that was locked stays at its commit."""
        if self._kept.stack and wanted.line in self._kept.stack.pip and "git+" in wanted.text:
            head, _, rest = wanted.text.partition("git+")
            stated = urls.without_logins(f"git+{rest}")  # A lock has no login.
            for package in self._kept.packages.values():
                is_same = re.match(rf"git\+{re.escape(package.repository)}([@#;\s]|$)", stated)
                if package.commit and is_same and wanted.name in (None, package.name):
                    pinned = urls.with_logins(package.url, [rest])
                    return f"{head or f'{package.name} @ '}{pinned}"
        return re.sub(
            r"(^|@ ?)(\./[^;]*)",
            lambda found: found[1] + Location.parse(found[2].strip(), self._base).text,
            wanted.text,
        )

    def _with_dependencies(self, item: InspectedFile, choice: ChosenVersions) -> Package:
        """Return the package with its dependencies.

        uv says which of them apply, and the metadata says at which versions.
        """
        package = item.package
        stated = [m for m in self.chooser.uv.metadata.values() if m[:2] == package[:2]]
        lines = stated[0].requires if stated else item.metadata.get_all("Requires-Dist", [])
        specifiers: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
        requirements = readable_requirements(lines)
        extras = ["", *choice.extras.get(package.name, ())]
        for extra in extras:  # It grows, since uv omits the extras that another extra asks for.
            for requirement in (r for r in requirements if self._request.applies(r, extra)):
                name = canonical_name(requirement.name)
                specifiers[name] &= requirement.specifier
                extras += requirement.extras.difference(extras) if name == package.name else ()
        names = sorted(choice.needs.get(package.name, []))
        return package._replace(dependencies={name: str(specifiers[name]) or "*" for name in names})
