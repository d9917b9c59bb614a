"""Environment variables that a file may set."""

import json
import re
from collections.abc import Iterator

from envbuild.util.nodes import Node

# A shell refuses or reinterprets these, so they could not mean the same in every rendering.
_SHELL_VARIABLES = re.compile(
    r"_envbuild.*|_ENVBUILD.*|_|IFS|PWD|SHLVL|UID|EUID|PPID|RANDOM|SHELLOPTS|BASHOPTS"
    r"|path|status|argv|version|history|umask"
)
# What a shell would expand and envbuild would not. The dynamic loader reads $ORIGIN itself, an
# escaped $ is meant for another program, and a lone small letter is taken for text.
_BARE_NAME = re.compile(r"(?<![\\$])\$(?!ORIGIN\b|[a-z]\b)([A-Za-z_]\w*)", re.A)
_LOADERS_NAME = re.compile(r"\$(LIB|PLATFORM)\b")
_HOME = re.compile(r"(?:^|(?<=[:=])|(?<=:-)|(?<= )(?=~/))~(?=$|[/:}])")
_OTHER_FORM = re.compile(
    r"(?<![\\$])\$\{[#!]?[A-Za-z_]\w*(?![\w}]|:-|:\?)[^}]*\}?|(?:^|(?<=:))~[A-Za-z_][\w.-]*/", re.A
)
_REASON = re.compile(r"(?<=\w:\?)[^}]*")


def is_settable(name: str) -> bool:
    """Tell whether every shell lets a script set a variable of this name."""
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.A)) and not _SHELL_VARIABLES.fullmatch(name)


def read_variables(node: Node) -> tuple[tuple[str, str], ...]:
    """Read an `env` mapping. Return its names and texts in the order in which to set them."""
    for name, value in node.mapping().items():
        if not is_settable(name):
            raise value.error(
                f"'{name}' cannot be set as a variable",
                "use letters, digits and '_', and no name that a shell keeps for itself",
            )
    stated = {name: value for name, value in node.mapping().items() if not _is_unset(value)}
    texts = {name: _text(name, value) for name, value in stated.items()}
    return tuple((name, texts[name]) for name in _in_order_of_need(stated, texts))


def with_braces(text: str) -> str:
    """Return `text` with `$NAME` and `~` in the form that envbuild expands."""
    return _HOME.sub("${HOME}", _BARE_NAME.sub(r"${\1}", text))


def shell_only_form(text: str) -> str | None:
    """Return a part, such as `${NAME:+value}` or `~user/`, that envbuild has no form for."""
    found = _OTHER_FORM.search(text)
    return found[0] if found else None


def refuse_unexpanded(node: Node, text: str, otherwise: str = "") -> None:
    """Refuse what a shell would expand in `text`, and envbuild would take as it is."""
    text = _REASON.sub("", text)
    if form := shell_only_form(text):
        forms = "${NAME}, ${NAME:-value} and ${NAME:?why}"
        hint = f"only {forms} are; to add to a list, write /dir:${{PATH}}"
        raise node.error(f"'{form}' is not expanded", hint + otherwise)
    if found := _BARE_NAME.search(text) or _HOME.search(text):
        hint = f"write {json.dumps(with_braces(node.text()), ensure_ascii=False)}"
        raise node.error(f"'{found[0]}' is not expanded", hint + otherwise)


def _is_unset(node: Node) -> bool:
    """Tell whether a value is null. A `~` may be meant as the home, so it counts as text."""
    return node.says_null and node.value != "~"


def _text(name: str, node: Node) -> str:
    """Return a variable's text. Inside `{text: ...}`, what a shell would expand is allowed."""
    if isinstance(node.value, dict) and list(node.value) == ["text"]:
        return node.mapping()["text"].text()
    text = _LOADERS_NAME.sub("", node.text()) if name.startswith("LD_") else node.text()
    refuse_unexpanded(node, text, ", or {text: ...} around the value to keep it as it is")
    return node.text()


def _in_order_of_need(stated: dict[str, Node], texts: dict[str, str]) -> Iterator[str]:
    """Yield the names in each file's order, but each after those of other files that it uses."""
    position = {name: index for index, name in enumerate(stated)}
    seen = set()
    pending = [(name, False) for name in reversed(stated)]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            yield name
        elif name not in seen:
            seen.add(name)
            pending.append((name, True))
            for other in re.findall(r"\$\{(\w+)", texts[name]):
                if other in stated and (
                    position[other] < position[name]
                    or stated[other].place.file != stated[name].place.file
                ):
                    pending.append((other, False))
