"""A recipe's `indexes` key: the one Python index that serves a pip name or pattern."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from envbuild.errors import BadInput
from envbuild.model.keys import Origin
from envbuild.model.locations import read_location
from envbuild.model.requirements import canonical_name, relocated
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node

# Each pip name or pattern, with the name, URL or path of its index.
IndexPins = dict[str, str]
_PATTERN = re.compile(r"[A-Za-z0-9*?][\w.*?-]*", re.A)


def read_index_pins(node: Node, origin: Origin) -> IndexPins:
    """Read the `indexes` key, with its names and patterns in canonical form."""
    pins: IndexPins = {}
    for stated, index in node.mapping().items():
        if not _PATTERN.fullmatch(stated):
            raise index.error(
                f"'{stated}' is not a pip name or a pattern", 'write it like ourlib or "torch*"'
            )
        if canonical_name(stated) in pins:
            raise index.error(f"'{stated}' is given an index twice")
        pins[canonical_name(stated)] = _reference(index, origin)
    return pins


def _reference(node: Node, origin: Origin) -> str:
    """Read the name, URL or path of an index. A path is made relative to the workspace."""
    text = node.text().strip()
    urls.refuse_secrets(text, node.place)
    if node.is_null or not text:
        raise node.error("it names no index", "give a URL, or a name from `pypi.indexes`")
    if is_index_name(text):
        return safe_name(text, "Python index", node.place)
    location = read_location(node, origin.folder)
    return location.text if "://" in text else relocated(text, origin.folder, origin.workspace)


def read_name_or_pattern(node: Node) -> str:
    """Read a package's name, or a pattern for pip names."""
    text = node.word()
    return text if _PATTERN.fullmatch(text) else safe_name(text, "package", node.place)


def is_index_name(reference: str) -> bool:
    """Return whether a value under `indexes` is a name, and not a URL or a path."""
    return "/" not in reference and not reference.startswith(("${", ".", "~"))


def matching(patterns: Iterable[str], name: str) -> list[str]:
    """Return those of the pip names and patterns that stand for the canonical `name`."""
    return [pattern for pattern in patterns if fnmatchcase(name, canonical_name(pattern))]


def pinned_index(pins: IndexPins, name: str) -> str | None:
    """Return the index that `pins` give to `name`, if any.

    The name's own entry decides, or else the pattern that spells out the most of it.
    """
    if name in pins:
        return pins[name]
    spelled = {pattern: len(re.sub(r"[*?]", "", pattern)) for pattern in matching(pins, name)}
    most = max(spelled.values(), default=0)
    best = sorted(pattern for pattern, count in spelled.items() if count == most)
    if len({pins[pattern] for pattern in best}) > 1:
        raise BadInput(
            f"under `indexes`, {' and '.join(best)} give {name} different indexes",
            hint=f"give {name} an entry of its own",
        )
    return pins[best[0]] if best else None
