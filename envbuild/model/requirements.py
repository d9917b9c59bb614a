"""The lines that a requirements.txt takes, flattened and in one spelling."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Place, suggest
from envbuild.util import urls
from envbuild.util.text import read_text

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

# Names that no longer install, and what took their place.
DEAD_NAMES = {
    "sklearn": "scikit-learn",
    "pytorch": "torch",
    "pil": "pillow",
    "skimage": "scikit-image",
    "cv2": "opencv-python",
    "yaml": "pyyaml",
}


class Line(NamedTuple):
    """A requirement, or `--option value`. A path in it is relative to the workspace."""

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


def flatten(
    line: Line, base: Path, workspace: Path, open_files: tuple[Path, ...] = ()
) -> list[Line]:
    """Follow `-r` and `-c`, and check each line. Paths in `line` are relative to `base`."""
    text = re.sub(r"(^|\s)#.*", "", line.text).strip()
    text = _expanded(text, line.place).strip()
    if not text:
        return []
    if not text.replace("\t", " ").isprintable():
        raise BadInput("a pip entry must be one line of text", place=line.place)
    urls.refuse_secrets(text, line.place)
    if not text.startswith("-"):
        return [Line(_requirement(text, base, workspace, line.place), line.place)]
    lines = []
    for option, value in _options(text, line.place):
        if option in ("--requirement", "--constraint"):
            lines += _included(Line(f"{option} {value}", line.place), base, workspace, open_files)
        elif option == "--editable":
            lines.append(Line(_requirement(value, base, workspace, line.place), line.place))
        else:
            if option in LOCATION_OPTIONS:
                value = relocated(value, base, workspace)
            lines.append(Line(f"{option} {value}".strip(), line.place))
    return lines


def _expanded(text: str, place: Place) -> str:
    """Fill in `${NAME}` as pip does. In a URL it may be a secret, and waits until it is used."""
    is_location = re.match(r"-[if]|--(extra-index-url|index-url|find-links)|\$\{\w+\}/", text)
    location = re.search(r"\S*://|@ ?\$\{", text)
    end = 0 if is_location else location.start() if location else len(text)
    if unset := [name for name in _VARIABLE.findall(text[:end]) if not os.environ.get(name)]:
        raise BadInput(f"the pip line '{text}' needs ${unset[0]}, which is not set", place=place)
    filled = _VARIABLE.sub(lambda found: os.environ[found[1]], text[:end])
    return text if "://" in filled else filled + text[end:]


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


def _requirement(text: str, base: Path, workspace: Path, place: Place) -> str:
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
            raise BadInput(
                f"'{bare}' is not a pip requirement: {str(error).splitlines()[0]}",
                place=place,
                hint="write it like `einops==0.4.1`",
            ) from None
    return text
