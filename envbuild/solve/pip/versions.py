"""Choosing versions with uv, and making up for what uv cannot know or read."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envbuild.fetch import uv_messages
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import Metadata
from envbuild.fetch.pypi import Uv
from envbuild.fetch.uv_messages import Refusal
from envbuild.knowledge.gpus import CudaUse
from envbuild.model.build import all_build_settings
from envbuild.model.requirements import canonical_name
from envbuild.solve.pip import driver
from envbuild.solve.pip.files import FileChooser
from envbuild.solve.pip.provided import conda_distributions, extra_requirements
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.stated_metadata import stated_metadata
from envbuild.solve.pip.stubs import write_index, write_stub

MAX_ROUNDS = 60
_WITH_EXTRAS = re.compile(r"(?m)^([\w.-]+)\[([^]]*)\]")
Offers = Mapping[str, Collection[Version]]


class Choice(NamedTuple):
    """`needs` has the names that each distribution needs. The recipe's own are under ""."""

    pins: dict[str, str]
    needs: dict[str, list[str]]
    absent_extras: list[tuple[str, str]]
    yanked: Collection[str]
    extras: dict[str, list[str]]

    def version(self, name: str) -> str:
        """Empty for what is named by URL."""
        return self.pins.get(name, "").partition(" @ ")[0].partition("==")[2]


class VersionChooser:
    """What the request's lock already holds, from conda or from pip, is taken as given."""

    def __init__(self, fetcher: Fetcher, request: PipRequest, folder: Path) -> None:
        self._fetcher, self._lock, self._folder = fetcher, request.lock, folder
        self._constraints = request.constraints
        self.uv = Uv(fetcher, request.lock)
        self.files = FileChooser(fetcher, request, self.uv, folder)
        self.provided = conda_distributions(fetcher, request.lock)
        self.given = {name: Metadata(name, at) for name, (_, at) in self.provided.items()}
        self.given |= {name: Metadata(name, p.version) for name, p in request.lock.pip.items()}
        self.uv.from_source -= self.given.keys()
        self.beyond_driver: dict[str, CudaUse] = {}
        self._extras_read: set[str] = set()

    def choose(
        self,
        lines: Sequence[str],
        limits: Sequence[str],
        preferred: Sequence[str],
        offers: Offers | None = None,
    ) -> Choice:
        """A given distribution may take the versions that `offers` lists. With none, it is free."""
        for _ in range(MAX_ROUNDS):
            try:
                choice = self._compile(lines, limits, preferred, offers or {})
            except Refusal as refusal:
                if self._learn_from(refusal, lines, among_stubs=any((offers or {}).values())):
                    continue
                raise
            if not (self._read_extras(choice) or self._hold_to_driver(choice)):
                return choice
        raise Refusal(f"gave up after {MAX_ROUNDS} rounds of ruling out versions")

    def _compile(
        self, lines: Sequence[str], limits: Sequence[str], preferred: Sequence[str], offers: Offers
    ) -> Choice:
        constraints = [
            *(
                f"{name} @ {write_stub(self._folder / 'conda', given).as_uri()}"
                for name, given in self.given.items()
                if name not in offers
            ),
            *(f"{name}>={min(at)},<={max(at)}" for name, at in offers.items() if at),
            *self._constraints,
            *limits,
            *(pin.replace("==", "!=") for pin in self.files.unfit),
            *(use.otherwise for use in self.beyond_driver.values()),
        ]
        staying = [f"{name}=={self.given[name].version}" for name in offers]
        files = {
            "constraints.txt": constraints,
            "free.txt": [name for name, versions in offers.items() if not versions],
        }
        for name, content in files.items():
            (self._folder / name).write_text("\n".join(content))
        options = ["-c", "constraints.txt", "--excludes", "free.txt"]
        options.append("--no-strip-extras")
        options += [f"--only-binary={name}" for name in self.given if self._bars_wheels(offers)]
        stubs = [self.given[n]._replace(version=str(v)) for n, at in offers.items() for v in at]
        index = write_index(self._folder / "offers", stubs) if stubs else None
        if index and "--no-index" in self._lock.stack.pip:
            options.append("--find-links=offers/files")
        answer = self.uv.compile(
            self._folder, lines, *options, first_index=index, preferred=[*preferred, *staying]
        )
        return Choice(
            *parse_pins(answer.output),
            uv_messages.absent_extras(answer.messages),
            uv_messages.yanked(answer.messages),
            {name: extras.split(",") for name, extras in _WITH_EXTRAS.findall(answer.output)},
        )

    def _bars_wheels(self, offers: Offers) -> bool:
        """Whether uv might pass over a stub for an sdist."""
        return bool(offers) or any(x.startswith("--no-binary") for x in self._lock.stack.pip)

    def _learn_from(self, refusal: Refusal, lines: Sequence[str], *, among_stubs: bool) -> bool:
        """Whether another try may succeed."""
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
                named = (x for x in lines if canonical_name(re.split(r"[ @\[]", x)[0]) == name)
                unread = [next(named, refusal.unbuilt) if is_url else refusal.unbuilt]
        new = [pin for pin in unread if pin not in self.uv.metadata]
        for pin in new:
            self.uv.metadata[pin] = Metadata(re.split(r"[=@ \[]", pin)[0], _version_in(pin))
            for item in (self.files.choose([pin], checked=False) or {}).values():
                self.uv.metadata[pin] = stated_metadata(
                    self._fetcher, self._lock, item, quiet=among_stubs
                )
        return bool(new)

    def _read_extras(self, choice: Choice) -> bool:
        """A conda package is fetched for its metadata only once an extra of it is asked for."""
        names = {name for name, _ in choice.absent_extras if name in self.provided}
        names -= self._extras_read
        for name in names:
            requires = extra_requirements(self._fetcher, self._lock, self.provided[name][0], name)
            self.given[name] = self.given[name]._replace(requires=requires)
        self._extras_read |= names
        return any(self.given[name].requires for name in names)

    def _hold_to_driver(self, choice: Choice) -> bool:
        stack, known = self._lock.stack, len(self.beyond_driver)
        for name in sorted(choice.pins.keys() - self.given.keys()):
            version = choice.version(name)
            use = driver.beyond_driver(stack, name, version)
            if use and version and driver.is_enforced(stack):
                self.beyond_driver[f"{name} {version}"] = use
        return len(self.beyond_driver) > known


def _version_in(pin: str) -> str:
    return pin.partition("@")[0].partition("==")[2] or "0"


def parse_pins(output: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """uv's pins by name, and the names that each one needs."""
    pins: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    name = ""
    for line in output.partition("# The following packages were excluded")[0].splitlines():
        if note := re.fullmatch(r"\s+#\s+(?:via\s*)?(.*)", line):
            if note[1] and not note[1].startswith(("-c ", "--")):
                user = "" if note[1].startswith("-r ") else note[1].split()[0]
                needs.setdefault(user, []).append(name)
        elif line.strip() and not line.startswith("#"):
            name = canonical_name(re.split(r"[\s=@\[]", line)[0])
            pins[name] = _WITH_EXTRAS.sub(r"\1", line.partition(" ; ")[0].strip())
    return pins, needs
