"""A conda spec taken apart, so that its build, version or channel can be changed."""

import re
from typing import NamedTuple

from envbuild.errors import BadInput, Place
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.lock.condalock import conda_package
from envbuild.model.specs import (
    SPEC_HINT,
    as_conda_reads,
    spec_condition,
    spec_name,
    split_channel,
    tidy_spec,
)

EVERY_ARCH = tuple(SUBDIRS)


class Spec(NamedTuple):
    """`typed` is what the file said, `text` what the recipe will, and `why` explains a change."""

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
        """Without its build, and perhaps with another name or version."""
        name, version = name or self.name, self.version if version is None else version
        condition = f" {version}" if version[:1].isalnum() else version
        bare = self._replace(text=name + condition, name=name, version=version, build="")
        return bare.from_channel(self.channel)._replace(why=why or self.why)

    def from_channel(self, channel: str | None) -> "Spec":
        rest = split_channel(self.text)[1]
        return self._replace(channel=channel, text=f"{channel}::{rest}" if channel else rest)


def parse_spec(typed: str, place: Place) -> Spec:
    text = typed = " ".join(typed.split())
    if re.match(r"\w+://\S+\.(conda|tar\.bz2)(#\w+)?$", text):
        package = conda_package(text.partition("#")[0], place)
        text = f"{package.url.rsplit('/', 2)[0]}::{package.name}={package.version}={package.build}"
    text = tidy_spec(text, place)
    condition, _, bracket = spec_condition(as_conda_reads(split_channel(text)[1])).partition("[")
    condition = re.sub(r"(?<=[<>=!~,|]) | (?=[,|])", "", condition.strip())
    parts = re.fullmatch(r"(.*?[^<>=!~,|])[ =]([^ <>=!~,|]+)", condition)
    version, build = parts.groups() if parts else (condition, "")
    pairs = re.findall(r"""(\w+)\s*=\s*(?:["']([^"']*)["']|([^,\]\s]*))""", bracket)
    stated: dict[str, str] = {key: in_quotes or bare for key, in_quotes, bare in pairs}
    version = stated.get("version", version).replace(" ", "")
    _require_valid(text, place)
    return Spec(
        typed,
        text,
        spec_name(text),
        "" if version in ("*", "=*") else version,
        stated.get("build", build),
        split_channel(text)[0],
    )


def _require_valid(text: str, place: Place) -> None:
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        MatchSpec(as_conda_reads(split_channel(text)[1]))
    except InvalidMatchSpecError as error:
        message = f"'{text}' is not a conda spec: {error}"
        raise BadInput(message, place=place, hint=SPEC_HINT) from None


def accepts(condition: str, version: str) -> bool:
    """Whether a version meets a condition. What conda cannot read, such as some of pip's, fails."""
    from rattler import Version, VersionSpec
    from rattler.exceptions import InvalidVersionError, InvalidVersionSpecError

    try:
        return not condition or VersionSpec(condition).matches(Version(version))
    except (InvalidVersionError, InvalidVersionSpecError):
        return False
