"""The lines that a requirements.txt takes, flattened and in one spelling."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from envbuild.errors import BadInput, Place, suggest
from envbuild.util import urls
from envbuild.util.text import read_text
from envbuild.util.text_value import TextValue

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
}
LOCATION_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_WITH_VALUE = {
    *_SHORT.values(),
    *LOCATION_OPTIONS,
    "--trusted-host",
    "--no-binary",
    "--only-binary",
}
_SWITCHES = {"--pre", "--no-index", "--prefer-binary", "--require-hashes"}
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.gz|tgz|tar\.bz2)$")
_HASH = re.compile(r"\s+--hash[= ]\s*(\S+)")
_CONFIG_SETTING = re.compile(
    r"""\s+(?:--config-settings?[= ]|-C)\s*((?:[^\s'"]|'[^']*'|"[^"]*")+)"""
)
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_VERSION_MARKER = re.compile(r"""python_\w*version\s*[<>=!~]+\s*(["']).*?\1""")
_LEADING_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(?=$|[\s\[(<>=!~;@])")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_NAME_AT = re.compile(r"[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*")
# What the value of a variable may be, where it is filled in.
_WORD = re.compile(r"[\w.+!*-]+", re.A)
_NAME_AND_VERSIONS = re.compile(r"(?!-|.*\s-)[\w.+!*,<>=~()\[\] -]+", re.A)
_NAMES = re.compile(r"[\w.,:-]+", re.A)
_FILE = re.compile(r"(?!.*://).+")

# Names that no longer install, and what took their place.
DEAD_NAMES = {
    "sklearn": "scikit-learn",
    "pytorch": "torch",
    "pil": "pillow",
    "skimage": "scikit-image",
    "cv2": "opencv-python",
    "yaml": "pyyaml",
}


class PipLine(TextValue):
    """A requirement, or `--option value`. A path in it is relative to the workspace."""

    option: str | None  # Such as `--index-url`. A requirement has none.
    value: str  # The option's value, or else the whole line.
    place: Place | None  # Where the user wrote it.

    def __new__(cls, text: str, place: Place | None = None) -> "PipLine":
        self = super().__new__(cls, text)
        self.option, self.value, self.place = None, self.text, place
        if text.startswith("-"):
            self.option, _, self.value = text.partition(" ")
        return self

    @cached_property
    def bare(self) -> str:
        """The requirement without its `--hash` and `--config-settings` options."""
        return split_hashes(self.text)[0]

    @cached_property
    def hashes(self) -> tuple[str, ...]:
        return tuple(_HASH.findall(self.text))

    @cached_property
    def config_settings(self) -> tuple[tuple[str, str], ...]:
        return tuple(config_settings(self.text))

    @cached_property
    def name(self) -> str | None:
        """The canonical name of the distribution. An option has none, and a bare URL may not."""
        if self.option:
            return None
        if leading := _LEADING_NAME.match(self.text):
            return canonical_name(leading[0])
        egg = _EGG.search(self.text)
        return canonical_name(egg[1]) if egg else None

    @cached_property
    def location(self) -> str | None:
        """The URL or path from which a requirement comes, if it names one."""
        if self.option:
            return None
        named = _NAME_AT.match(self.bare)
        if not named and _LEADING_NAME.match(self.bare):
            return None
        return re.split(r"\s+;|;\s", self.bare[named.end() if named else 0 :])[0]

    @cached_property
    def requirement(self) -> "Requirement | None":
        """The line as packaging reads it, or None for an option or a bare URL. Do not change it."""
        from packaging.requirements import InvalidRequirement, Requirement  # Slow to import.

        try:
            return Requirement(self.bare)
        except InvalidRequirement:
            return None


class PipRequirements(tuple[PipLine, ...]):
    """The lines of a requirements file, with the files that it includes flattened into it."""

    @classmethod
    def of(cls, lines: Iterable[PipLine | str]) -> "PipRequirements":
        """Collect lines that are already flat, keeping the first of any that repeat."""
        parsed = (line if isinstance(line, PipLine) else PipLine(line) for line in lines)
        return cls(dict.fromkeys(parsed))

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(line.text for line in self)

    @cached_property
    def requirements(self) -> tuple[PipLine, ...]:
        """The lines that ask for a package."""
        return tuple(line for line in self if not line.option)

    @cached_property
    def constraints(self) -> tuple[PipLine, ...]:
        """The lines of `-c` files, each as a requirement."""
        return tuple(PipLine(line.value, line.place) for line in self.options("--constraint"))

    def options(self, *names: str) -> list[PipLine]:
        """Return the lines that give one of these options, in their order."""
        return [line for line in self if line.option in names]

    def has(self, *names: str) -> bool:
        """Return whether any of these options is given."""
        return bool(self.options(*names))

    def values(self, name: str) -> list[str]:
        """Return the value of each use of an option."""
        return [line.value for line in self.options(name)]

    def listed(self, name: str) -> list[str]:
        """Return the items of an option that takes a comma-separated list, as `--no-binary`."""
        return [item.strip() for value in self.values(name) for item in value.split(",")]


class Line(NamedTuple):
    """A line of a requirements file as it was written."""

    text: str
    place: Place

    @property
    def option(self) -> str | None:
        return self.text.split()[0] if self.text.startswith("-") else None

    @property
    def value(self) -> str:
        return self.text.partition(" ")[2] if self.option else self.text


def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def split_hashes(requirement: str) -> tuple[str, list[str]]:
    """The requirement without any of its options, and the hashes among those."""
    return _HASH.sub("", _CONFIG_SETTING.sub("", requirement)), _HASH.findall(requirement)


def config_settings(requirement: str) -> list[tuple[str, str]]:
    stated = (shlex.split(word)[0].partition("=") for word in _CONFIG_SETTING.findall(requirement))
    return [(name, value) for name, _, value in stated]


def logical_lines(text: str, file: str) -> Iterator[Line]:
    """The lines of a requirements file, joined at backslashes and without comments."""
    pending, start = "", 0
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        start = start if pending else number
        content = re.sub(r"(^|\s)#.*", "", raw).strip()
        # As with pip, a word may span lines. Other joins keep the blanks that locks have hashed.
        if re.search(r"\S $", pending) and re.match(r"(?!--)\S", raw):
            pending = pending[:-1]
        pending += content.removesuffix("\\") + " "
        if not content.endswith("\\"):
            if pending.strip():
                yield Line(pending.strip(), Place(file, start))
            pending = ""


def parse_pip_lines(lines: Iterable[Line], base: Path, workspace: Path) -> PipRequirements:
    """Check the lines that a user wrote, and follow `-r` and `-c`. Their paths start at `base`."""
    flattened = (flat for line in lines for flat in flatten(line, base, workspace))
    return PipRequirements(PipLine(*flat) for flat in flattened)


def flatten(
    line: Line, base: Path, workspace: Path, open_files: tuple[Path, ...] = ()
) -> list[Line]:
    """Follow `-r` and `-c`, and check each line. Paths in `line` are relative to `base`."""
    text = re.sub(r"(^|\s)#.*", "", line.text).strip()
    stated, text = text, _expanded(text, line.place).strip()
    if not text:
        return []
    if not text.replace("\t", " ").isprintable():
        raise BadInput("a pip entry must be one line of text", place=line.place)
    urls.refuse_secrets(text, line.place)
    if not text.startswith("-"):
        return [Line(_requirement(text, base, workspace, line.place, stated), line.place)]
    lines = []
    for option, value in _options(text, line.place):
        if option in ("--requirement", "--constraint"):
            value = _filled(value, _FILE, line.place)
            lines += _included(Line(f"{option} {value}", line.place), base, workspace, open_files)
        elif option == "--editable":
            value = _expanded(value, line.place)
            lines.append(Line(_requirement(value, base, workspace, line.place), line.place))
        else:
            if option in LOCATION_OPTIONS:
                value = relocated(value, base, workspace)
            elif option.endswith("-binary") and _VARIABLE.search(value):
                value = _filled(value, _NAMES, line.place)
            lines.append(Line(f"{option} {value}".strip(), line.place))
    return lines


def _expanded(text: str, place: Place) -> str:
    """Fill in `${NAME}` where it is part of a name or a version, since the line goes into locks.

    In a URL, a path, a host or a build setting it may be a secret, and waits until it is used.
    """
    if not _VARIABLE.search(text) or text.startswith("-"):
        return text
    named = re.split(r"[@;]|\s+-", text)[0]
    rest = text.removeprefix(named)
    if "/" in named or _ARCHIVE.search(named):
        named, rest = "", text
    location = split_hashes(rest)[0].partition(";")[0].strip()
    if "://" not in location and _ARCHIVE.search(location):
        file = location.rpartition("/")[2]
        rest = rest.replace(file, _filled(file, _WORD, place), 1)
    if any(map(_VARIABLE.search, _HASH.findall(rest))):
        raise BadInput("a --hash cannot come from a variable", place=place, hint="write it out")
    rest = _VERSION_MARKER.sub(lambda marker: _filled(marker[0], _WORD, place), rest)
    if _VARIABLE.search(split_hashes(rest)[0].partition(";")[2]):
        raise BadInput(
            "in a marker, a variable can stand only for a Python version",
            place=place,
            hint="write the value out",
        )
    return _filled(named, _NAME_AND_VERSIONS, place) + rest


def _filled(text: str, allowed: re.Pattern[str], place: Place) -> str:
    for name in _VARIABLE.findall(text):
        if not os.environ.get(name):
            raise BadInput(f"the pip line's '{text}' needs ${name}, which is not set", place=place)
        if not allowed.fullmatch(os.environ[name]):
            raise BadInput(
                f"${name} in '{text}' holds more than a name or a version, "
                "and would be copied into the lock",
                place=place,
                hint="write the line out, with a variable for its secret alone",
            )
    return _VARIABLE.sub(lambda found: os.environ[found[1]], text)


def _options(text: str, place: Place) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadInput(f"cannot read the pip line '{text}': {error}", place=place) from None
    while words:
        word = words.pop(0)
        if word[:2] in _SHORT:
            option, value = _SHORT[word[:2]], word[2:].lstrip("=")
        else:
            option, _, value = word.partition("=")
        if option not in _WITH_VALUE | _SWITCHES:
            raise BadInput(
                f"the pip option '{option}' cannot be locked",
                place=place,
                hint=suggest(option, _WITH_VALUE | _SWITCHES),
            )
        if option == "--editable":
            value, words = " ".join([value, *words]).strip(), []
        if option in _WITH_VALUE and not value:
            if not words:
                raise BadInput(f"the pip option '{option}' needs a value", place=place)
            value = words.pop(0)
        yield option, value


def _included(line: Line, base: Path, workspace: Path, open_files: tuple[Path, ...]) -> list[Line]:
    path = (base / line.value).resolve()
    if path in open_files:
        raise BadInput(f"'{line.value}' includes itself", place=line.place)
    if not path.is_file():
        raise BadInput(
            f"there is no file '{line.value}' in {base}",
            place=line.place,
            hint="-r and -c take a path relative to the file that names it",
        )
    lines = [
        flat
        for inner in logical_lines(read_text(path), str(path))
        for flat in flatten(inner, path.parent, workspace, (*open_files, path))
    ]
    if line.option == "--constraint":
        return [x if x.option else Line(f"--constraint {x.text}", x.place) for x in lines]
    return lines


def relocated(location: str, base: Path, workspace: Path) -> str:
    if "://" in location or location.startswith("${"):
        return location
    path = Path(os.path.abspath(base / os.path.expanduser(location)))
    return f"./{path.relative_to(workspace)}" if path.is_relative_to(workspace) else str(path)


def _requirement(text: str, base: Path, workspace: Path, place: Place, stated: str = "") -> str:
    """`stated` is the line before its variables were filled in."""
    bare = split_hashes(text)[0]
    if any("=" not in word for word in _CONFIG_SETTING.findall(text)):
        raise BadInput("--config-settings takes KEY=VALUE", place=place)
    if config_settings(text) and "egg=" not in text and re.match(r"[^@]*/", bare):
        raise BadInput("--config-settings needs the form `NAME @ URL`", place=place)
    named = re.match(r"([\w.-]+\s*(?:\[[^]]*\])?)\s*@\s*(.*)", bare)
    location = named[2] if named else bare
    if re.match(r"(git\+\w+|https?|file)://", location):
        return text
    if re.match(r"[a-z]+\+", location):
        raise BadInput(
            f"'{text}' cannot be locked: expected git+https://, git+ssh:// or git+file://",
            place=place,
        )
    if _ARCHIVE.search(location):
        if os.path.exists(file := base / location) and not file.is_file():  # uv waits on a pipe.
            raise BadInput(f"'{location}' is not a regular file", place=place)
        return text.replace(location, relocated(location, base, workspace))
    if location.startswith((".", "/", "~")):
        raise BadInput(
            f"the directory '{location}' cannot be locked: it has no hash and no commit",
            place=place,
            hint="build it into a wheel or sdist, or name it by a git+ URL",
        )
    # Parsing is slow to import, so the commonest forms are accepted as they are.
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?((==|>=|<)\d+(\.\d+)*)?", bare, re.A):
        from packaging.requirements import Requirement

        try:
            if marker := Requirement(bare).marker:
                marker.evaluate({"extra": ""})  # Only this shows a comparison that has no meaning.
        except (ValueError, KeyError) as error:
            shown = split_hashes(stated)[0] or bare
            raise BadInput(
                f"'{shown}' is not a pip requirement: {str(error).splitlines()[0]}",
                place=place,
                hint="write it like `einops==0.4.1`",
            ) from None
    return text
