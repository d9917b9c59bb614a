"""Channels, URLs and paths as a file names them."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from envbuild.model.specs import without_fragment
from envbuild.model.variables import refuse_unexpanded
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node


def read_channel_reference(node: Node, base: Path) -> str:
    """A channel as a recipe names it."""
    text = _as_meant(node.text()).rstrip("/")
    urls.refuse_broken(text, node.place)
    if "://" in text or text.startswith(("/", "./", "../", "~")):
        urls.refuse_secrets(text, node.place)
        return read_location(node, base)
    for part in text.split("/"):
        safe_name(part, "channel", node.place)
    return text


def read_location(node: Node, base: Path) -> str:
    text = _as_meant(node.text())
    urls.refuse_broken(text, node.place)
    url = urls.as_url(text, base)
    if not text or not text.isprintable() or not re.match(r"https?://[^/\s]|file://|\$\{", url):
        raise node.error("expected an http, https or file URL, or a path")
    try:
        urlsplit(url)
    except ValueError as error:
        raise node.error(f"this is not a URL: {error}") from None
    return url


def _as_meant(text: str) -> str:
    text = urls.as_conda_reads(text.strip())
    return without_fragment(text) if text.startswith(("http://", "https://")) else text


def read_absolute_path(node: Node) -> str:
    text = node.text().strip()
    if not text.startswith(("/", "${")) or not text.isprintable() or ".." in text.split("/"):
        raise node.error(f"'{text}' is not an absolute path without '..'")
    refuse_unexpanded(node, text)
    return text
