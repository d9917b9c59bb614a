"""pip requirements: the lines that a requirements.txt takes, checked and in one spelling."""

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

# Names that no longer install, and what took their place.
DEAD_NAMES = {
    "sklearn": "scikit-learn",
    "pytorch": "torch",
    "pil": "pillow",
    "skimage": "scikit-image",
    "cv2": "opencv-python",
    "yaml": "pyyaml",
}

LOCATION_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_LONG_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
}
_OPTIONS_WITH_VALUE = {
    *_LONG_OPTIONS.values(),
    *LOCATION_OPTIONS,
    "--trusted-host",
    "--no-binary",
    "--only-binary",
}
_OPTIONS = {*_OPTIONS_WITH_VALUE, "--pre", "--no-index", "--prefer-binary", "--require-hashes"}

_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s+--hash[= ]\s*(\S+)")
_CONFIG_SETTING = re.compile(
    r"""\s+(?:--config-settings?[= ]|-C)\s*((?:[^\s'"]|'[^']*'|"[^"]*")+)"""
)
_LEADING_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(?=$|[\s\[(<>=!~;@])")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_NAME_AT = re.compile(r"^[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*")
_COMMON_FORM = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?((==|>=|<)\d+(\.\d+)*)?", re.A)

_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_VERSION_MARKER = re.compile(r"""python_\w*version\s*[<>=!~]+\s*(["']).*?\1""")
# What the value of a variable may be, where it is filled in.
_WORD = re.compile(r"[\w.+!*-]+", re.A)
_NAME_AND_VERSIONS = re.compile(r"(?!-|.*\s-)[\w.+!*,<>=~()\[\] -]+", re.A)
_NAMES = re.compile(r"[\w.,:-]+", re.A)
_FILE = re.compile(r"(?!.*://).+")


def canonical_name(name: str) -> str:
    """Return a distribution's name in the spelling of PEP 503, without importing packaging."""
    return re.sub(r"[-_.]+", "-", name).lower()


class PipLine(TextValue):
    """A requirement, or `--option value`. A path in it is relative to the workspace.

    packaging gives a requirement its meaning, as `requirement`. The other parts are found without
    it, since it is slow to import and reads neither pip's options nor bare URLs.
    """

    @property
    def option(self) -> str | None:
        """The option, such as `--index-url`, or None for a requirement."""
        return self.text.partition(" ")[0] if self.text.startswith("-") else None

    @property
    def value(self) -> str:
        """The option's value, or else the whole line."""
        return self.text.partition(" ")[2] if self.option else self.text

    @cached_property
    def bare(self) -> str:
        """The line without its `--hash` and `--config-settings` options."""
        return _HASH.sub("", _CONFIG_SETTING.sub("", self.text))

    @cached_property
    def hashes(self) -> tuple[str, ...]:
        return tuple(_HASH.findall(self.text))

    @cached_property
    def config_settings(self) -> tuple[tuple[str, str], ...]:
        """The key and the value of each `--config-settings`."""
        settings = []
        for word in _CONFIG_SETTING.findall(self.text):
            name, _, value = shlex.split(word)[0].partition("=")
            settings.append((name, value))
        return tuple(settings)

    @property
    def setting_variables(self) -> list[str]:
        """The names of the variables in its `--config-settings`."""
        return urls.VARIABLE.findall(" ".join(map(" ".join, self.config_settings)))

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
        unnamed = _NAME_AT.sub("", self.bare)
        if self.option or (unnamed == self.bare and _LEADING_NAME.match(self.bare)):
            return None
        return re.split(r"\s+;|;\s", unnamed)[0]

    @cached_property
    def requirement(self) -> "Requirement | None":
        """The line as packaging reads it, or None for an option or a bare URL. Do not change it."""
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            return Requirement(self.bare)
        except InvalidRequirement:
            return None


class PipRequirements(tuple[PipLine, ...]):
    """The lines of a requirements file, with those of the files that it includes."""

    @classmethod
    def of(cls, lines: Iterable[PipLine | str]) -> "PipRequirements":
        """Collect lines that are already checked, keeping the first of any that repeat."""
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
    """A line as a user wrote it, before it is checked."""

    text: str
    place: Place


def logical_lines(text: str, file: str) -> Iterator[Line]:
    """Yield the lines of a requirements file, joined at backslashes and without comments."""
    pending, start = "", 0
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        start = start if pending else number
        content = without_comment(raw)
        # As with pip, a word may span lines. Other joins keep the blanks that locks have hashed.
        if re.search(r"\S $", pending) and re.match(r"(?!--)\S", raw):
            pending = pending[:-1]
        pending += content.removesuffix("\\") + " "
        if not content.endswith("\\"):
            if pending.strip():
                yield Line(pending.strip(), Place(file, start))
            pending = ""


def without_comment(text: str) -> str:
    return _COMMENT.sub("", text).strip()


def parse_pip_lines(lines: Iterable[Line], base: Path, workspace: Path) -> PipRequirements:
    """Check the lines that a user wrote, and follow `-r` and `-c`. Their paths start at `base`."""
    return PipRequirements(_PipFileReader(base, workspace).read(lines))


def relocated(location: str, base: Path, workspace: Path) -> str:
    """Return a path that starts at `base` as a lock records it. A URL stays as it is."""
    if "://" in location or location.startswith("${"):
        return location
    path = Path(os.path.abspath(base / os.path.expanduser(location)))
    return f"./{path.relative_to(workspace)}" if path.is_relative_to(workspace) else str(path)


class _PipFileReader(NamedTuple):
    """Reads the lines of one file in the folder `base`. `open_files` are those that include it."""

    base: Path
    workspace: Path
    open_files: tuple[Path, ...] = ()

    def read(self, lines: Iterable[Line]) -> Iterator[PipLine]:
        for line in lines:
            stated, place = without_comment(line.text), line.place
            text = _with_variables(stated, place).strip()
            if not text.replace("\t", " ").isprintable():
                raise BadInput("a pip entry must be one line of text", place=place)
            urls.refuse_secrets(text, place)
            if text.startswith("-"):
                for option, value in _split_options(text, place):
                    yield from self._option(option, value, place)
            elif text:
                yield self._requirement(PipLine(text, place), stated)

    def _option(self, option: str, value: str, place: Place) -> Iterator[PipLine]:
        if option == "--requirement":
            yield from self._included(value, place)
        elif option == "--constraint":
            for line in self._included(value, place):
                yield line if line.option else PipLine(f"{option} {line}", line.place)
        elif option == "--editable":
            text = _with_variables(value, place)
            yield self._requirement(PipLine(text, place), text)
        else:
            if option in LOCATION_OPTIONS:
                value = relocated(value, self.base, self.workspace)
            elif option.endswith("-binary"):
                value = _filled(value, _NAMES, place)
            yield PipLine(f"{option} {value}".strip(), place)

    def _included(self, stated: str, place: Place) -> Iterator[PipLine]:
        name = _filled(stated, _FILE, place)
        path = (self.base / name).resolve()
        if path in self.open_files:
            raise BadInput(f"'{name}' includes itself", place=place)
        if not path.is_file():
            raise BadInput(
                f"there is no file '{name}' in {self.base}",
                place=place,
                hint="-r and -c take a path relative to the file that names it",
            )
        reader = _PipFileReader(path.parent, self.workspace, (*self.open_files, path))
        return reader.read(logical_lines(read_text(path), str(path)))

    def _requirement(self, line: PipLine, stated: str) -> PipLine:
        """Check a requirement, and relocate its path. `stated` has its variables unfilled."""
        text, place = line.text, line.place
        if any("=" not in word for word in _CONFIG_SETTING.findall(text)):
            raise BadInput("--config-settings takes KEY=VALUE", place=place)
        if line.config_settings and "egg=" not in text and "/" in line.bare.partition("@")[0]:
            raise BadInput("--config-settings needs the form `NAME @ URL`", place=place)
        location = _NAME_AT.sub("", line.bare)
        if re.match(r"(git\+\w+|https?|file)://", location):
            return line
        if re.match(r"[a-z]+\+", location):
            raise BadInput(
                f"'{text}' cannot be locked: expected git+https://, git+ssh:// or git+file://",
                place=place,
            )
        if location.endswith(_ARCHIVES):
            file = self.base / location
            if os.path.exists(file) and not file.is_file():  # uv would wait on a pipe.
                raise BadInput(f"'{location}' is not a regular file", place=place)
            moved = relocated(location, self.base, self.workspace)
            return PipLine(text.replace(location, moved), place)
        if location.startswith((".", "/", "~")):
            raise BadInput(
                f"the directory '{location}' cannot be locked: it has no hash and no commit",
                place=place,
                hint="build it into a wheel or sdist, or name it by a git+ URL",
            )
        # packaging is slow to import, so the commonest forms are accepted without it.
        if not _COMMON_FORM.fullmatch(line.bare):
            _require_pep_508(line, PipLine(stated).bare)
        return line


def _require_pep_508(line: PipLine, shown: str) -> None:
    from packaging.requirements import Requirement

    try:
        if marker := Requirement(line.bare).marker:
            marker.evaluate({"extra": ""})  # Only this shows a comparison that has no meaning.
    except (ValueError, KeyError) as error:
        raise BadInput(
            f"'{shown}' is not a pip requirement: {str(error).splitlines()[0]}",
            place=line.place,
            hint="write it like `einops==0.4.1`",
        ) from None


def _split_options(text: str, place: Place) -> Iterator[tuple[str, str]]:
    """Yield the long name and the value of each option on a line."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadInput(f"cannot read the pip line '{text}': {error}", place=place) from None
    while words:
        word = words.pop(0)
        if word[:2] in _LONG_OPTIONS:
            option, value = _LONG_OPTIONS[word[:2]], word[2:].lstrip("=")
        else:
            option, _, value = word.partition("=")
        if option not in _OPTIONS:
            raise BadInput(
                f"the pip option '{option}' cannot be locked",
                place=place,
                hint=suggest(option, _OPTIONS),
            )
        if option == "--editable":
            value, words = " ".join([value, *words]).strip(), []
        if option in _OPTIONS_WITH_VALUE and not value:
            if not words:
                raise BadInput(f"the pip option '{option}' needs a value", place=place)
            value = words.pop(0)
        yield option, value


def _with_variables(text: str, place: Place) -> str:
    """Fill in `${NAME}` where it is part of a name or a version, since the line goes into locks.

    In a URL, a path, a host or a build setting it may be a secret, and waits until it is used.
    """
    if not _VARIABLE.search(text) or text.startswith("-"):
        return text
    named = re.split(r"[@;]|\s+-", text)[0]
    rest = text.removeprefix(named)
    if "/" in named or named.endswith(_ARCHIVES):
        named, rest = "", text
    location = PipLine(rest).bare.partition(";")[0].strip()
    if "://" not in location and location.endswith(_ARCHIVES):
        file = location.rpartition("/")[2]
        rest = rest.replace(file, _filled(file, _WORD, place), 1)
    if any(map(_VARIABLE.search, PipLine(rest).hashes)):
        raise BadInput("a --hash cannot come from a variable", place=place, hint="write it out")
    rest = _VERSION_MARKER.sub(lambda marker: _filled(marker[0], _WORD, place), rest)
    if _VARIABLE.search(PipLine(rest).bare.partition(";")[2]):
        raise BadInput(
            "in a marker, a variable can stand only for a Python version",
            place=place,
            hint="write the value out",
        )
    return _filled(named, _NAME_AND_VERSIONS, place) + rest


def _filled(text: str, allowed: re.Pattern[str], place: Place) -> str:
    """Fill in each variable, and refuse one that is unset or whose value is not `allowed`."""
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


def split_hashes(requirement: str) -> tuple[str, list[str]]:
    return PipLine(requirement).bare, list(PipLine(requirement).hashes)


def config_settings(requirement: str) -> list[tuple[str, str]]:
    return list(PipLine(requirement).config_settings)


def setting_variables(line: str) -> list[str]:
    return PipLine(line).setting_variables


def flatten(line: Line, base: Path, workspace: Path) -> PipRequirements:
    return parse_pip_lines([line], base, workspace)
