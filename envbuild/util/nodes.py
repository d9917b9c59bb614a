"""YAML as nodes that know their line. Scalars stay as typed, so an unquoted 3.10 is "3.10"."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from envbuild.errors import BadInput, Place, suggest
from envbuild.util.text import CONFIG_LIMIT, read_text

MAX_DEPTH = 32
MAX_ALIASED_NODES = 10_000
FORMAT = 1

# PyYAML has no C loader on ppc64le.
_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_COLON = re.compile(r"\s*:")
_PLAIN = re.compile(r"[A-Za-z_$/][\w$/{}.+@%=<>!~*,|-]*(?:(?::+| )[\w$/{}.+@%=<>!~*,|-]+)*", re.A)


class Node(NamedTuple):
    """A YAML value with its place, and the readers that check it.

    `key` is its dotted path, for messages. Inside braces, a comma cuts an unquoted value in two and
    makes a key of the rest. On that key's node, `cut_from` names the key whose value was cut.
    """

    value: "str | list[Node] | dict[str, Node]"
    place: Place
    key: str = ""
    is_null: bool = False
    cut_from: str = ""

    def error(self, message: str, hint: str = "") -> BadInput:
        lead = f"{self.key}: " if self.key else ""
        return BadInput(lead + message, place=self.place, hint=hint)

    def text(self) -> str:
        if not isinstance(self.value, str):
            found = "a list" if isinstance(self.value, list) else "a mapping"
            raise self.error(
                f"expected one value, found {found}", "quote text that holds ': ', '[' or '{'"
            )
        if re.search("[\0\ud800-\udfff]", self.value):
            raise self.error("the text holds a NUL or a broken character")
        return self.value

    def word(self) -> str:
        """Return the text in lower case and without surrounding blanks."""
        return self.text().strip().lower()

    def choice(self, choices: Collection[str], what: str) -> str:
        if self.word() not in choices:
            raise self.error(f"unknown {what} '{self.text()}'", suggest(self.word(), choices))
        return self.word()

    def flag(self) -> bool:
        if self.word() not in _FLAGS:
            raise self.error(f"expected true or false, found '{self.text()}'")
        return _FLAGS[self.word()]

    def version(self, example: str) -> str:
        text = self.word()
        if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,6}){0,3}", text):
            raise self.error(f"'{self.text()}' is not a version", f"write it like {example}")
        return text

    def items(self) -> "list[Node]":
        """Return the entries of a list. A single value stands for a list of one."""
        nodes = self.value if isinstance(self.value, list) else [self]
        return [node for node in nodes if not node.is_null]

    def words(self) -> "list[Node]":
        """Return the entries of a list of names or versions, whose brackets may be left out."""
        return [
            item._replace(value=word)
            for item in self.items()
            for word in re.split(r"\s*,\s*", item.text().strip().rstrip(","))
        ]

    @property
    def says_null(self) -> bool:
        """Whether `null` or `~` is written out. `is_null` also holds for a blank."""
        return self.is_null and self.value != ""

    def mapping(self) -> "dict[str, Node]":
        """Return the entries of a mapping. A blank stands for an empty one."""
        if self.is_null:
            return {}
        if not isinstance(self.value, dict):
            found = "a list" if isinstance(self.value, list) else f"'{self.value[:60]}'"
            raise self.error(f"expected 'key: value' entries, found {found}")
        for node in self.value.values():
            if node.cut_from:
                parts = (k for k, part in self.value.items() if part.cut_from == node.cut_from)
                whole = ",".join([self.value[node.cut_from].text(), *parts])
                raise self._replace(place=node.place).error(
                    f"inside braces, a comma ends the value of {node.cut_from}",
                    f"quote it, as in {node.cut_from}: {json.dumps(whole, ensure_ascii=False)}; "
                    "a list takes brackets, and a key takes a colon",
                )
        return self.value

    def fields(self, known: Collection[str]) -> "dict[str, Node]":
        """Return the entries that have a value, and refuse a key that is not among `known`."""
        for key, node in self.mapping().items():
            if key not in known:
                raise BadInput(
                    f"unknown key '{key}'" + (f" in {self.key}" if self.key else ""),
                    place=node.place,
                    hint=suggest(key, known),
                )
        return {key: node for key, node in self.mapping().items() if not node.is_null}

    def document(self, known: Collection[str]) -> "dict[str, Node]":
        """Return the `fields` of one of envbuild's own files, and check its `format` key."""
        stated = self.mapping().get("format")
        if stated and stated.word() != str(FORMAT):
            raise stated.error(f"this envbuild reads format {FORMAT} only", "upgrade envbuild")
        return self.fields([*known, "format"])


def load(path: Path, limit: int = CONFIG_LIMIT) -> Node:
    return parse(read_text(path, limit), str(path))


def parse(text: str, file: str) -> Node:
    """Parse one YAML document, or raise `BadInput` with the line in `file`."""
    _refuse_odd_indentation(text, file)
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), text, file).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except yaml.YAMLError:
        odd = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, odd.start()) + 1 if odd else None
        raise BadInput(
            "this is not valid YAML: it holds a control character",
            place=Place(file, line),
            hint="remove the character",
        ) from None


def quoted(text: str) -> str:
    """Return `text` as a block-style YAML scalar that every reader takes for a string."""
    if _PLAIN.fullmatch(text) and text.lower() not in (*_FLAGS, "null", "y", "n"):
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return '"' + "".join(_escaped(character) for character in text) + '"'


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1] if character < "\x7f" else f"\\U{ord(character):08x}"


def _refuse_odd_indentation(text: str, file: str) -> None:
    # YAML would read these as part of a key, and the error would then point elsewhere.
    if odd := re.search(r"^[ -]*[\u00a0\u2007\u202f\u3000]", text, re.M):
        raise BadInput(
            "the line is indented with a non-breaking space",
            place=Place(file, text.count("\n", 0, odd.start()) + 1),
            hint="indent with ordinary spaces",
        )
    if odd := re.search(r"^[ -]*[\w-]+:[\u00a0\u2007\u202f\u3000]", text, re.M):
        raise BadInput(
            "a non-breaking space follows the key",
            place=Place(file, text.count("\n", 0, odd.start()) + 1),
            hint="type an ordinary space after the colon",
        )


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> BadInput:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    content = "".join(text.split("\n")[line - 1 : line])
    if re.match(r"[ -]*\t", content):
        return BadInput(
            "the line is indented with a tab", place=Place(file, line), hint="indent with spaces"
        )
    if content.lstrip().startswith("```"):
        return BadInput(
            "the line is a Markdown code fence", place=Place(file, line), hint="remove the line"
        )
    start = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context} from line {start})" if error.context and start != line else ""
    return BadInput(
        f"this is not valid YAML: {error.problem}{context}",
        place=Place(file, line),
        hint="check the indentation and brackets; quote text that holds ': ' or starts with a sign",
    )


class _Builder:
    """Builds nodes from the parser's events, so that limits hold before anything large exists."""

    def __init__(self, events: Iterator[Any], text: str, file: str) -> None:
        self._events = events
        self._text = text
        self._file = file
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._count = 0
        self._aliased = 0

    def document(self) -> Node:
        root = Node("", Place(self._file, 1), is_null=True)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, "", 0)
                if not root.is_null and not node.is_null:
                    raise node.error("a second YAML document starts here", "remove the '---'")
                root = root if node.is_null else node
        return root

    def _place(self, event: Any) -> Place:
        return Place(self._file, event.start_mark.line + 1)

    def _node(self, event: Any, key: str, depth: int) -> Node:
        place = self._place(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, key, place)
        if depth > MAX_DEPTH:
            raise BadInput(f"nested deeper than the limit of {MAX_DEPTH} levels", place=place)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:\w+", event.tag):
            raise BadInput(
                f"YAML tags such as '{event.tag}' are not supported",
                place=place,
                hint="quote text that starts with '!'",
            )
        before = self._count
        self._count += 1
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, place, key, not event.style and event.value in _NULLS)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node([self._node(e, key, depth + 1) for e in self._until_end()], place, key)
        else:
            node = Node(self._entries(key, depth), place, key)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._count - before)
        return node

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _entries(self, parent: str, depth: int) -> dict[str, Node]:
        """Read a mapping's entries, with those that `<<` merges in."""
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        unquoted = ""  # The last key, if its value is text with no quotes.
        for event in self._until_end():
            key = self._node(event, parent, depth + 1)
            name = key.text()
            path = f"{parent}.{name}" if parent else name
            start = next(self._events)
            value = self._node(start, path, depth + 1)
            is_rest = unquoted and value.is_null and not self._has_colon(event)
            cut_from = unquoted if is_rest else ""
            if name == "<<":
                for base in value.items():
                    merged = base.mapping() | merged
            elif name in entries:
                raise BadInput(
                    f"the key '{name}' is repeated (first on line {entries[name].place.line})",
                    place=key.place,
                    hint="join the two entries, or remove one",
                )
            else:
                entries[name] = Node(value.value, key.place, path, value.is_null, cut_from)
                is_plain = isinstance(start, yaml.ScalarEvent) and start.value and not start.style
                unquoted = name if is_plain else cut_from
        return merged | entries

    @cached_property
    def _lines(self) -> list[str]:
        return re.split("\r\n|[\n\r\x85\u2028\u2029]", self._text)

    def _has_colon(self, key: Any) -> bool:
        line = "".join(self._lines[key.end_mark.line : key.end_mark.line + 1])
        return bool(_COLON.match(line, key.end_mark.column))

    def _alias(self, event: Any, key: str, place: Place) -> Node:
        if event.anchor not in self._anchors:
            raise BadInput(
                f"the alias '*{event.anchor}' has no finished anchor before it",
                place=place,
                hint="quote text that starts with '*'",
            )
        node, size = self._anchors[event.anchor]
        self._count += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_NODES:
            raise BadInput(
                f"aliases expand to more than the limit of {MAX_ALIASED_NODES} values", place=place
            )
        return node._replace(key=key)
