"""A file of an unknown kind, by which its format is recognised."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from envbuild.model.requirements import logical_lines
from envbuild.util import nodes


class Sample:
    """A file of an unknown kind. Its `lines` have no comments."""

    def __init__(self, text: str, file: Path) -> None:
        self.text, self.file = text, file
        self.lines = [line.text for line in logical_lines(text, str(file))]

    @cached_property
    def keys(self) -> set[str]:
        """Its top-level YAML keys, found without parsing where possible: a template is not YAML."""
        if re.match(r"(--- *)?\{(?![{%#])", self.lines[0]):
            return set(nodes.parse(self.text, str(self.file)).mapping())
        found = re.findall(r"""^([^\S\n]*)["']?([\w.-]+)["']? *:(?=\s|$)""", self.text, re.M)
        outermost = min((len(indent) for indent, _ in found), default=0)
        return {key for indent, key in found if len(indent) == outermost}

    def has_line(self, pattern: str) -> bool:
        return bool(re.search(f"^(?:{pattern})", self.text, re.M))

    def is_mostly(self, test: Callable[[str], object]) -> bool:
        return sum(bool(test(line)) for line in self.lines) * 2 >= len(self.lines)
