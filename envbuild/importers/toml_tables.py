"""A TOML file whose values are checked as they are taken."""

import re
import sys
from typing import Any

from envbuild.errors import BadInput, Place

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_KINDS: dict[type[Any], str] = {str: "string", list: "list", dict: "table"}


class Table:
    def __init__(self, entries: dict[str, Any], place: Place, path: str = "") -> None:
        self.entries, self._place, self._path = entries, place, path

    @classmethod
    def parse(cls, text: str, place: Place) -> "Table":
        try:
            return cls(tomllib.loads(text), place)
        except tomllib.TOMLDecodeError as error:
            hint = _pasting_hint(text, str(error))
            raise BadInput(f"this is not valid TOML: {error}", place=place, hint=hint) from None

    def at(self, path: str, kind: type[Any]) -> Any:
        """Return the value at a dotted path, or an empty one."""
        value: Any = self.entries
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return self._checked(value, path, kind)

    def table(self, *keys: str) -> "Table":
        found = self
        for key in keys:
            entries = found._checked(found.entries.get(key), key, dict)
            found = Table(entries, self._place, f"{found._path}{key}.")
        return found

    def _checked(self, value: Any, path: str, kind: type[Any]) -> Any:
        if value is not None and not isinstance(value, kind):
            raise BadInput(f"{self._path}{path} must be a {_KINDS[kind]}", place=self._place)
        return value or kind()


def _pasting_hint(text: str, error: str) -> str:
    """Name what a web page or a chat left where the parser stopped, if anything."""
    stop = re.search(r"at line (\d+), column (\d+)", error)
    rest = text.split("\n")[int(stop[1]) - 1][int(stop[2]) - 1 :] if stop else ""
    if rest.startswith("```"):
        return "the line is a Markdown code fence: remove it"
    if rest[:1].isspace() and not rest[:1].isascii():
        return "a non-breaking space stands there: type an ordinary one"
    return ""
