"""Conda specs, such as `conda-forge::numpy >=1.19,<2`."""

import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from envbuild.errors import BadInput, Place
from envbuild.util.importing import IMPORTING_RATTLER
from envbuild.util.text_value import TextValue
from envbuild.util.urls import without_fragment

if TYPE_CHECKING:
    from rattler import MatchSpec

SPEC_HINT = "write it like `numpy`, `numpy >=1.19,<2` or `numpy=1.19=py38*`"
SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-(64|32|arm64|aarch64|ppc64le))$")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")
_CHANNEL_KEY = re.compile(
    r"""(?<=[\[, ])channel\s*=\s*(['"]?)(?P<channel>[^'",\]\s]+)\1\s*(,\s*|(?=\]))"""
)
_EXTRAS_KEY = re.compile(r"""[\[, ]extras\s*=\s*['"]?(\[[^\]]*|[\w.+-]+)""")
# Operators that conda reads and py-rattler does not, and what conda takes them for.
_CONDA_OPERATORS = {"=>": ">=", "=<": "<", "===": "=="}
_CONDA_OPERATOR = re.compile(r"([\w.+-]+ ?)(=>|=<|===)([\w.*+! =]+)")


class CondaSpec(TextValue):
    """A request for a conda package.

    py-rattler gives it its meaning, as `match_spec`. The name and the channel are found without
    py-rattler, since it is slow to import and commands with nothing to do need only those.
    """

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
        """Return the spec for a text that no user wrote, such as a record's dependency.

        It never raises. An index repeats its specs many times, so equal texts share one value.
        """
        return CondaSpec(text)

    @staticmethod
    @lru_cache(maxsize=1 << 16)
    def name_in(text: str) -> str:
        """Return the name in a record's dependency, which is quicker than making its spec."""
        found = None if "::" in text else _NAME.match(text)
        return found[0].lower() if found else CondaSpec(text).name

    @cached_property
    def name(self) -> str:
        """The package's name in lower case, or "" if the text starts with none."""
        found = _NAME.match(self.without_channel)
        return found[0].lower() if found else ""

    @property
    def condition(self) -> str:
        """What follows the name: the version and the build."""
        return self.without_channel[len(self.name) :].strip()

    @property
    def channel(self) -> str | None:
        """The channel of `channel::name` or `name[channel=...]`, without any platform."""
        stated = self._split[0]
        return stated and SUBDIR.sub("", stated)

    @property
    def subdir(self) -> str | None:
        """The platform of `channel/linux-64::name`."""
        found = SUBDIR.search(self._split[0] or "")
        return found[1] if found else None

    @property
    def without_channel(self) -> str:
        return self._split[1]

    @property
    def extras(self) -> list[str]:
        """The extras of `name[extras=[a, b]]` (CEP 44)."""
        found = _EXTRAS_KEY.search(self.text)
        return re.findall(r"[\w.+-]+", found[1]) if found else []

    @property
    def for_rattler(self) -> str:
        """The text without its channel, spelled so that py-rattler reads it as conda does."""
        if found := _CONDA_OPERATOR.fullmatch(self.without_channel):
            return found[1] + _CONDA_OPERATORS[found[2]] + found[3]
        return self.without_channel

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

    @property
    def is_unconditional(self) -> bool:
        """Whether it is readable, and has no `when` (CEP 43)."""
        return self.is_readable and not self.match_spec.condition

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

    @cached_property
    def _split(self) -> tuple[str | None, str]:
        """The channel as it is stated, and the rest of the text."""
        channel, _, rest = self.text.rpartition("::")
        if "channel" in rest and (found := _CHANNEL_KEY.search(rest)):
            channel = found["channel"]
            rest = re.sub(r",?\s*\]$", "]", rest.replace(found[0], "")).removesuffix("[]")
        if not channel:
            return None, rest.strip()
        return without_fragment(channel.strip()) or None, rest.strip()
