"""Readers for the YAML values that name a channel, a URL or a path."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from envbuild.model.variables import refuse_unexpanded
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.urls import Location


def read_channel_reference(node: Node, base: Path) -> str:
    """Read a channel as a recipe names it: a name, `name/release`, a URL or a path."""
    text = _as_meant(node.text()).rstrip("/")
    urls.refuse_broken(text, node.place)
    if "://" in text or text.startswith(("/", "./", "../", "~")):
        urls.refuse_secrets(text, node.place)
        return read_location(node, base).text
    for part in text.split("/"):
        safe_name(part, "channel", node.place)
    return text


def read_location(node: Node, base: Path) -> Location:
    """Read a URL, or a path that starts at `base`."""
    text = _as_meant(node.text())
    urls.refuse_broken(text, node.place)
    url = Location.parse(text, base).text
    if not text or not text.isprintable() or not re.match(r"https?://[^/\s]|file://|\$\{", url):
        raise node.error("expected an http, https or file URL, or a path")
    try:
        urlsplit(url)
    except ValueError as error:
        raise node.error(f"this is not a URL: {error}") from None
    return Location(url)


def read_absolute_path(node: Node) -> str:
    """Read a path on the target, which may start with a variable."""
    text = node.text().strip()
    if not text.startswith(("/", "${")) or not text.isprintable() or ".." in text.split("/"):
        raise node.error(f"'{text}' is not an absolute path without '..'")
    refuse_unexpanded(node, text)
    return text


def _as_meant(text: str) -> str:
    """Mend the forms of a URL that users paste from a browser or from Open-CE's builder."""
    text = urls.as_conda_reads(text.strip())
    return urls.without_fragment(text) if text.startswith(("http://", "https://")) else text
