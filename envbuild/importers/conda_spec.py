"""A conda spec taken apart, so that its build, version or channel can be changed."""

import re
from typing import NamedTuple

from envbuild.errors import Place
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.lock.condalock import conda_package
from envbuild.model.specs import CondaSpec

EVERY_ARCH = tuple(SUBDIRS)


class Spec(NamedTuple):
    """A spec of the imported file.

    `typed` is what the file said, `text` what the recipe will, and `why` explains a change.
    """

    typed: str
    text: str
    name: str
    version: str = ""  # With its sign, as in "=1.2".
    build: str = ""
    channel: str | None = None
    arches: tuple[str, ...] = EVERY_ARCH
    why: str = ""

    @property
    def pinned(self) -> str | None:
        """The version or series that is asked for, unless the spec gives a range."""
        found = re.fullmatch(r"={0,2}(\d[\w.]*?)(?:\.?\*)?", self.version)
        return found[1] if found else None

    def loosened(
        self, *, name: str | None = None, version: str | None = None, why: str = ""
    ) -> "Spec":
        """Return it without its build, and perhaps with another name or version."""
        name, version = name or self.name, self.version if version is None else version
        condition = f" {version}" if version[:1].isalnum() else version
        bare = self._replace(text=name + condition, name=name, version=version, build="")
        return bare.from_channel(self.channel)._replace(why=why or self.why)

    def from_channel(self, channel: str | None) -> "Spec":
        rest = CondaSpec.of(self.text).without_channel
        return self._replace(channel=channel, text=f"{channel}::{rest}" if channel else rest)


def parse_spec(typed: str, place: Place) -> Spec:
    """Take apart a spec, or the URL of a package's file."""
    text = typed = " ".join(typed.split())
    if re.match(r"\w+://\S+\.(conda|tar\.bz2)(#\w+)?$", text):
        package = conda_package(text.partition("#")[0], place)
        text = f"{package.url.rsplit('/', 2)[0]}::{package.name}={package.version}={package.build}"
    spec = CondaSpec.parse(text, place)
    spec.match_spec  # noqa: B018  # It raises for what conda would refuse.
    condition, _, bracket = CondaSpec.of(spec.for_rattler).condition.partition("[")
    condition = re.sub(r"(?<=[<>=!~,|]) | (?=[,|])", "", condition.strip())
    parts = re.fullmatch(r"(.*?[^<>=!~,|])[ =]([^ <>=!~,|]+)", condition)
    version, build = parts.groups() if parts else (condition, "")
    pairs = re.findall(r"""(\w+)\s*=\s*(?:["']([^"']*)["']|([^,\]\s]*))""", bracket)
    stated: dict[str, str] = {key: in_quotes or bare for key, in_quotes, bare in pairs}
    version = stated.get("version", version).replace(" ", "")
    return Spec(
        typed,
        spec.text,
        spec.name,
        "" if version in ("*", "=*") else version,
        stated.get("build", build),
        spec.channel,
    )


def accepts(condition: str, version: str) -> bool:
    """Return whether a version meets a condition. One that conda cannot read is not met."""
    from rattler import Version, VersionSpec
    from rattler.exceptions import InvalidVersionError, InvalidVersionSpecError

    try:
        return not condition or VersionSpec(condition).matches(Version(version))
    except (InvalidVersionError, InvalidVersionSpecError):
        return False
