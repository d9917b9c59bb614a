"""Reading a package's activate.d script as steps, where that is exact.

It knows assignments, `export`, and `if` on a file of the prefix or on whether a variable is empty.
A script with anything else could depend on the user or the node, and has to be run.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from envbuild.activation.model import (
    Condition,
    Reference,
    Step,
    Value,
    is_empty,
    literal,
    names_in,
    only_when,
    value_of,
)
from envbuild.activation.values import assignment
from envbuild.model.variables import is_settable

_USER_NAME = r"\$\((?:whoami|id -un)\)"
_WORD = rf"""(?:'[^']*'|"[^"]*"|\$\{{[^}}]*\}}|{_USER_NAME}|[^\s;'"&|<>()])+"""
_TOKEN = re.compile(rf"[ \t]+|#.*|([\n;]|{_WORD})|(.)")
_PART = re.compile(
    rf"({_USER_NAME})|\$(\w+)|\$\{{(\w+)(?:-|:-((?:[^$}}]|\$\w+|\$\{{\w+\}})*))?\}}|([^$`\\]+)|.",
    re.A | re.S,
)
# Ways to join a list or flags with no stray separator, which the steps never leave anyway.
_JOINS = {
    r"\$\{(\w+):\+([: ])\$(?:\1|\{\1\})\}": r"\2${\1}",
    r"\$\{(\w+):\+\$(?:\1|\{\1\}):\}": r"${\1}:",
    r"\$\{(\w+):\+([: ])\}(?=\$\{?\1\b)": r"\2",
}
_BASHS_OWN = re.compile(r"\d.*|BASH.*|HOST.*|.*TYPE|OLDPWD|SECONDS|GROUPS|LINENO|EPOCH.*|SRANDOM")
_LEFT_ALONE = re.compile(r"HOST|MANPATH|CONDA_PREFIX|CONDA_BACKUP_.*|SETVARS_.*")
_FILE_TESTS = {"-d": os.path.isdir, "-f": os.path.isfile, "-e": os.path.exists}
_SHELL_WORDS = (
    "if then elif else fi for while until do done case esac function export unset set source eval"
    " declare typeset local readonly read return exit cd"
)
_COMMAND = re.compile(
    rf"""^[ \t]*(?!(?:{_SHELL_WORDS.replace(" ", "|")})\b)["\w/$][^\s=]*(?:[ \t].*)?$""", re.M
)
_QUIET_CALL = r"([\w.+-]+)[\w .=+-]*&?> */dev/null(?: 2>&1)?(?: \|\| (?:true|:))?"


class MustRun(Exception):
    pass


def read_hook(text: str, home: str, settled: Mapping[str, Value | None]) -> list[Step]:
    """`settled` has the recipe's variables, and each one's value where that is known now."""
    reader = _Reader(text, home, settled)
    steps = reader.block()
    if reader.words:
        raise MustRun
    return steps


def without_commands(text: str) -> str:
    """A script whose programs have run once, and are not to run again."""
    # Such a script only saves the user's value, and an empty one is not worth a process.
    return re.sub(r"\$\{(\w+)\+\w\}", r"${\1:-}", _COMMAND.sub(":", text))


def only_configures(text: str, prefix: Path) -> bool:
    """Whether each command is a program of the prefix's, with fixed arguments and no output.

    Such a program is there to write into the prefix, even if it has found nothing to change.
    """
    quiet = [re.fullmatch(_QUIET_CALL, line.strip()) for line in _COMMAND.findall(text)]
    return bool(quiet) and all(call and (prefix / "bin" / call[1]).exists() for call in quiet)


class _Reader:
    def __init__(self, text: str, home: str, settled: Mapping[str, Value | None]) -> None:
        tokens = _TOKEN.findall(text)
        if any(other for _, other in tokens):
            raise MustRun
        # The next word stands last.
        self.words = [";" if word == "\n" else word for word, _ in reversed(tokens) if word]
        self.home, self.settled = home, settled
        self.known = {"CONDA_PREFIX": (home,), "LOGNAME": (Reference("USER"),), **settled}
        self.depth = 0

    def block(self) -> list[Step]:
        steps: list[Step] = []
        while self.words and self.words[-1] not in ("else", "fi"):
            if self.words[-1] == "if":
                steps += self._choice()
            else:
                steps += self._command(self._statement())
        return steps

    def _statement(self) -> list[str]:
        words = []
        while self.words and (word := self.words.pop()) != ";":
            words.append(word)
        return words

    def _take(self, word: str) -> bool:
        while self.words[-1:] == [";"]:
            self.words.pop()
        return self.words[-1:] == [word] and bool(self.words.pop())

    def _choice(self) -> list[Step]:
        test = self._test(self._statement()[1:])
        if not self._take("then"):
            raise MustRun
        self.depth += 1
        chosen, other = self.block(), self.block() if self._take("else") else []
        self.depth -= 1
        if not self._take("fi"):
            raise MustRun
        if isinstance(test, bool):
            return chosen if test else other
        steps = only_when(test, chosen) + only_when(test.opposite(), other)
        if any(step.name in names_in(test.values[0]) for step in steps[:-1]):
            raise MustRun  # The test would be made again after its variable has changed.
        return steps

    def _test(self, words: list[str]) -> bool | Condition:
        if (words[:1], words[-1:]) in ((["["], ["]"]), (["[["], ["]]"])):
            words = ["test", *words[1:-1]]
        negated = words[1:2] == ["!"]
        if words[:1] != ["test"] or len(words) != 3 + negated or re.search(r"[*?\[]", words[-1]):
            raise MustRun
        flag, value = words[-2], self._value(words[-1])
        path = os.path.normpath(literal(value) or "")
        if flag in _FILE_TESTS and path.startswith(f"{self.home}/") and not os.path.islink(path):
            return _FILE_TESTS[flag](path) != negated
        name = next(names_in(value), "")
        if flag in ("-n", "-z") and value == (Reference(name),) and words[-1].startswith('"'):
            return is_empty(name)._replace(negated=(flag == "-n") != negated)
        raise MustRun

    def _command(self, words: list[str]) -> list[Step]:
        if words in ([], [":"], ["true"]):
            return []
        is_export = words[0] == "export"
        steps, assigned = [], set[str]()
        for word in words[is_export:]:
            name, equals, text = word.partition("=")
            value = self._value(text)
            if not equals or not is_settable(name) or assigned & set(names_in(value)):
                raise MustRun
            assigned.add(name)
            steps += self._export(name, value) if is_export else self._local(name, value)
        return steps

    def _local(self, name: str, value: Value) -> list[Step]:
        # A name in capitals may be one that the user has exported.
        if (name.isupper() and name[0] != "_") or self.depth or literal(value) is None:
            raise MustRun
        self.known[name] = value
        return []

    def _export(self, name: str, value: Value) -> list[Step]:
        if name in self.settled or _LEFT_ALONE.fullmatch(name):
            self.known[name] = None
            return []
        if name in self.known:
            raise MustRun
        if name not in names_in(value):
            return [Step("default" if name.endswith("_NUM_THREADS") else "set", name, value)]
        if len(value) > 1 and value[-1] == Reference(name) and name.endswith("FLAGS"):
            *first, last = value[:-1]
            if isinstance(last, str) and last.endswith(" ") and name not in names_in(value[:-1]):
                return [Step("flags", name, value_of(*first, last.rstrip()))]
        steps = assignment(name, value)
        for step in steps:
            # A module system would take the slashes of a URL for a path's, and tidy them.
            is_entry = step.action in ("prepend", "append")
            if (is_entry and "://" in str(value)) or name in names_in(step.value):
                raise MustRun
        return steps

    def _value(self, word: str) -> Value:
        parts: list[str | Reference] = []
        for joined, plain in _JOINS.items():
            word = re.sub(joined, plain, word)
        if word.startswith("~/"):
            word = "${HOME}" + word[1:]
        for single, double, bare in re.findall(r"""'([^']*)'|"([^"]*)"|([^'"]+)""", word):
            if "~" in bare:
                raise MustRun
            parts += [single, *self._expanded(double or bare)]
        return value_of(*parts)

    def _expanded(self, text: str) -> Value:
        parts: list[str | Reference] = []
        for user, bare, braced, fallback, plain in _PART.findall(text):
            name = "USER" if user else bare or braced
            if plain:
                parts.append(plain)
            elif not is_settable(name) or _BASHS_OWN.fullmatch(name) or re.search("['~]", fallback):
                raise MustRun
            elif name not in self.known:
                parts.append(Reference(name, self._expanded(fallback)))
            elif (known := self.known[name]) is None or (fallback and not literal(known)):
                raise MustRun
            else:
                parts += known
        return value_of(*parts)
