"""The `image` key of a recipe or a target: what a container holds besides the environment."""

import os
import posixpath
import re
from typing import NamedTuple

from envbuild.model.keys import Origin
from envbuild.util.nodes import Node
from envbuild.util.urls import Location

REGISTRY_TRANSPORTS = ("docker", "oras", "library")
ARCHIVE_TRANSPORTS = ("docker-archive", "oci-archive", "oci")
IMAGE_NAME = re.compile(r"\w[\w./:@-]*", re.A)
LABEL_NAME = re.compile(r"[A-Za-z0-9][\w./-]*", re.A)
# Builders expand or split at other characters, each in its own way.
PLACE = re.compile(r"/[\w./+@=,:% -]*")


class ImageSettings(NamedTuple):
    """The `image` key. `files` pairs a path from the workspace with its place in the image."""

    base: str | None = None
    files: tuple[tuple[str, str], ...] = ()
    run: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()


def merge_image(lower: ImageSettings, upper: ImageSettings) -> ImageSettings:
    """Join two `image` keys. The base, commands, files and labels that `upper` states win."""
    sources = {place: source for source, place in lower.files + upper.files}
    return ImageSettings(
        base=upper.base or lower.base,
        files=tuple((source, place) for place, source in sources.items()),
        run=upper.run or lower.run,
        labels=tuple(dict(lower.labels + upper.labels).items()),
    )


def is_path_of_base(text: str) -> bool:
    """Return whether `image.base` is a path, and not the name of an image in a registry."""
    return text.startswith(("/", ".", "~")) or text.endswith(".sif")


def read_image(node: Node, origin: Origin) -> ImageSettings:
    stated = node.fields(ImageSettings._fields)
    labels = stated["labels"].mapping() if "labels" in stated else {}
    return ImageSettings(
        base=_base(stated["base"], origin) if "base" in stated else None,
        files=_files(stated["files"], origin) if "files" in stated else (),
        run=tuple(map(_command, stated["run"].items())) if "run" in stated else (),
        labels=tuple(_label(name, value) for name, value in labels.items()),
    )


def _base(node: Node, origin: Origin) -> str:
    text = node.text().strip()
    transport, _, rest = text.partition(":")
    if transport in ARCHIVE_TRANSPORTS and rest:
        return f"{transport}:{_from_workspace(rest, origin)}"
    if is_path_of_base(text) and "://" not in text:
        path = _from_workspace(text, origin)
        return path if path.startswith(("/", ".", "~")) else f"./{path}"
    if not IMAGE_NAME.fullmatch(text) or Location(text).recorded != text:
        raise node.error(
            "this is neither the name of an image nor a path",
            "write it like almalinux:8@sha256:..., or ./base.sif, with no password",
        )
    return text


def _files(node: Node, origin: Origin) -> tuple[tuple[str, str], ...]:
    sources: dict[str, str] = {}
    for source, stated in node.mapping().items():
        place = stated.text().strip()
        if place.endswith("/"):
            place += os.path.basename(source.rstrip("/"))
        if not source.strip() or not PLACE.fullmatch(place) or ".." in place.split("/"):
            raise stated.error(
                f"'{place}' cannot be the place of a file in an image",
                "give an absolute path of letters, digits, blanks and . _ + @ = , : % -",
            )
        place = posixpath.normpath("/" + place.lstrip("/"))
        if place in sources:
            raise stated.error(f"two files are to lie at {place}")
        sources[place] = _from_workspace(source, origin)
    return tuple((source, place) for place, source in sources.items())


def _from_workspace(path: str, origin: Origin) -> str:
    """Return a relative path as seen from the workspace, since a lock may move to another one."""
    if path.startswith(("/", "~")):
        return path
    return os.path.relpath(origin.folder / path, origin.workspace)


def _command(node: Node) -> str:
    if not (command := node.text().strip()):
        raise node.error("a command is empty")
    return command


def _label(name: str, node: Node) -> tuple[str, str]:
    if not LABEL_NAME.fullmatch(name):
        raise node.error(f"'{name}' cannot be a label's name", "use letters, digits and . _ / -")
    if name.startswith("org.envbuild."):
        raise node.error("the labels under org.envbuild are envbuild's own")
    text = "" if node.is_null else node.text().strip()
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise node.error("a label is one line of text", "fold a long one with `>-`")
    return name, text
