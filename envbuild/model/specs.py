"""Conda specs as text. py-rattler gives them their meaning, but is slow to import."""

import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from envbuild.errors import BadInput, Place
from envbuild.util.importing import IMPORTING_RATTLER
from envbuild.util.text_value import TextValue

if TYPE_CHECKING:
    from rattler import MatchSpec

SPEC_HINT = "write it like `numpy`, `numpy >=1.19,<2` or `numpy=1.19=py38*`"
SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-(64|32|arm64|aarch64|ppc64le))$")
_CHANNEL_KEY = re.compile(
    r"""(?<=[\[, ])channel\s*=\s*(['"]?)(?P<channel>[^'",\]\s]+)\1\s*(,\s*|(?=\]))"""
)
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")


class CondaSpec(TextValue):
    """A request for a conda package, such as `conda-forge::numpy >=1.19,<2`.

    Its parts are found without py-rattler, which is slow to import. `match_spec` has the meaning.
    """

    name: str  # In lower case. It is empty if the text starts with no name.
    condition: str  # What follows the name: the version and the build.
    channel: str | None  # Of `channel::name` or `name[channel=...]`.
    subdir: str | None  # Of `channel/linux-64::name`.
    without_channel: str
    place: Place | None  # Where the user wrote it.

    def __new__(cls, text: str, place: Place | None = None) -> "CondaSpec":
        self = super().__new__(cls, text)
        channel, self.without_channel = _split(str(text))
        subdir = SUBDIR.search(channel) if channel else None
        self.channel = channel[: subdir.start()] if channel and subdir else channel
        self.subdir = subdir[1] if subdir else None
        name = _NAME.match(self.without_channel)
        self.name = name[0].lower() if name else ""
        self.condition = self.without_channel[len(self.name) :].strip()
        self.place = place
        return self

    @classmethod
    def parse(cls, text: str, place: Place | None = None) -> "CondaSpec":
        """Read a spec that a user wrote, and refuse text that does not look like one."""
        spec = cls(" ".join(text.split()), place)
        after_name = spec.without_channel[len(spec.name) :][:1]
        is_ascii = spec.condition.isascii() and spec.condition.isprintable()
        if not spec.name or after_name not in " =<>!~[" or not is_ascii:
            raise BadInput(f"'{spec}' is not a conda spec", place=place, hint=SPEC_HINT)
        return spec

    @staticmethod
    @lru_cache(maxsize=1 << 16)
    def of(text: str) -> "CondaSpec":
        """Return the spec for a record's dependency. An index repeats them, so this is cached."""
        return CondaSpec(text)

    @property
    def extras(self) -> list[str]:
        """The extras of `name[extras=[a, b]]` (CEP 44)."""
        return spec_extras(self.text)

    @property
    def for_rattler(self) -> str:
        """The text without its channel, spelled so that py-rattler reads it as conda does."""
        return as_conda_reads(self.without_channel)

    @cached_property
    def match_spec(self) -> "MatchSpec":
        """The spec without its channel, as py-rattler reads it. Raises `BadInput` if it cannot."""
        with IMPORTING_RATTLER:
            from rattler import MatchSpec

        try:
            return MatchSpec(self.for_rattler)
        except Exception as error:  # py-rattler's errors share no base class.
            message = f"'{self}' is not a conda spec: {error}"
            raise BadInput(message, place=self.place, hint=SPEC_HINT) from None

    @cached_property
    def is_readable(self) -> bool:
        """Whether py-rattler can read it. A channel's records may hold specs that it cannot."""
        try:
            return self.match_spec is not None
        except BadInput:
            return False

    def admits(self, version: str) -> bool:
        """Return whether the spec allows this version, in whatever build."""
        with IMPORTING_RATTLER:
            from rattler import Version, VersionSpec

        if not self.is_readable:
            return False
        return VersionSpec(self.match_spec.version or "*").matches(Version(version))

    def check(self) -> None:
        """Raise `BadInput` unless py-rattler reads the spec as its writer must have meant it."""
        # The lenient parser takes whatever follows a blank for a build string.
        build = self.match_spec.build
        if build and not re.fullmatch(r"[\w.*+]+|\^.*\$", build):
            raise BadInput(
                f"'{self}' is not a conda spec: '{build}' would be its build string",
                place=self.place,
                hint="join version conditions with a comma, as in `numpy >=1.19,<2`",
            )

    def __reduce__(self) -> tuple[type, tuple[str, Place | None]]:
        return CondaSpec, (self.text, self.place)  # A `MatchSpec` cannot be copied.


def split_channel(spec: str) -> tuple[str | None, str]:
    """The channel of `channel::name` or `name[channel=...]`, and the spec without it."""
    channel, rest = _split(spec)
    return channel and SUBDIR.sub("", channel), rest


def spec_subdir(spec: str) -> str | None:
    """The platform of `channel/linux-64::name`."""
    found = SUBDIR.search(_split(spec)[0] or "")
    return found[1] if found else None


def _split(spec: str) -> tuple[str | None, str]:
    channel, _, rest = spec.rpartition("::")
    if not channel and "channel" not in rest:
        return None, rest.strip()
    if "channel" in rest and (found := _CHANNEL_KEY.search(rest)):
        channel = found["channel"]
        rest = re.sub(r",?\s*\]$", "]", rest.replace(found[0], "")).removesuffix("[]")
    return without_fragment(channel.strip()) or None, rest.strip()


def without_fragment(address: str) -> str:
    """A browser shows MIT's channel with `/#/` at its end, and users paste that."""
    return re.sub(r"/#(/.*)?$", "", address).rstrip("/")


@lru_cache(maxsize=1 << 16)
def spec_name(spec: str) -> str:
    found = _NAME.match(split_channel(spec)[1])
    return found[0].lower() if found else ""


def spec_condition(spec: str) -> str:
    """What follows the name: the version and the build."""
    return split_channel(spec)[1][len(spec_name(spec)) :].strip()


def spec_extras(spec: str) -> list[str]:
    """Those of `name[extras=[a, b]]` (CEP 44)."""
    found = re.search(r"""[\[, ]extras\s*=\s*['"]?(\[[^\]]*|[\w.+-]+)""", spec)
    return re.findall(r"[\w.+-]+", found[1]) if found else []


def as_conda_reads(spec: str) -> str:
    """Conda takes `a=>1` for `a>=1`, `a=<1` for `a<1` and `a===1` for `a==1`. Rattler does not."""
    return re.sub(
        r"^([\w.+-]+ ?)(=>|=<|===)(?=[\w.*+! =]+$)",
        lambda found: found[1] + {"=>": ">=", "=<": "<", "===": "=="}[found[2]],
        spec,
    )


def tidy_spec(text: str, place: Place | None) -> str:
    spec = " ".join(text.split())
    name, condition = spec_name(spec), spec_condition(spec)
    follows = split_channel(spec)[1][len(name) :][:1]
    if not name or follows not in " =<>!~[" or not re.fullmatch(r"[ -~]*", condition):
        raise BadInput(f"'{spec}' is not a conda spec", place=place, hint=SPEC_HINT)
    return spec
