"""Comments such as `# [linux and not ppc64le]`, judged for each Linux architecture."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from envbuild.errors import BadInput, Place
from envbuild.knowledge.platforms import SUBDIRS, known_arch
from envbuild.model.keys import KeyFile
from envbuild.model.recipe import Recipe
from envbuild.util.nodes import Node
from envbuild.util.text import read_text

# The brackets start the comment or end it.
_SELECTOR = re.compile(r"\s#(?:\s*|[^\[\]]*(?=\[[^\[\]]+\]\s*$))\[([^\[\]]+)\](?!\()")
_FACT = re.compile(r"(linux|osx|win)(32|64)?|unix|x86|py\d*k?|python|cuda\w*|\w+_(type|platform)")
_TRUE = {
    "x86_64": {"linux", "unix", "py3k", "linux64", "x86", "x86_64"},
    "ppc64le": {"linux", "unix", "py3k", "ppc64le"},
    "aarch64": {"linux", "unix", "py3k", "aarch64"},
}
_KNOWN = {"win", "win32", "win64", "osx", "osx64", "arm64", "linux32", "s390x", "armv7l"}.union(
    {"py2k", "py27"}, *_TRUE.values()
)


def selector_of(line: str) -> str:
    """Return what stands in the brackets of a line's selector, or "" if it has none."""
    found = _SELECTOR.search(line)
    return found[1].strip() if found else ""


def verdicts(selector: str) -> dict[str, bool | None]:
    """Return whether a selector holds on each architecture, or None where it takes more to tell."""
    try:
        expression = ast.parse(selector.lower(), mode="eval").body
        return {arch: _judge(expression, arch) for arch in SUBDIRS}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return dict.fromkeys(SUBDIRS)


def with_selectors(recipe: Recipe, texts: dict[Path, str], files: list[KeyFile]) -> Recipe:
    """Obey a dependency's selector, and refuse any other that would leave its line out somewhere.

    `texts` has the text of each of the recipe's `files`.
    """
    included = {Path(line.place.file) for line in recipe.pip if line.place} - texts.keys()
    texts = texts | {path: read_text(path) for path in sorted(included)}
    dependencies = list(recipe.dependencies)
    for place, selector in _selectors(texts, files):
        holds = verdicts(selector)
        if all(holds[arch] for arch in recipe.arch or SUBDIRS):
            continue
        on_the_line = [index for index, each in enumerate(dependencies) if each.spec.place == place]
        if None in holds.values() or not on_the_line:
            raise BadInput(
                f"the selector `# [{selector}]` cannot be obeyed here",
                place=place,
                hint="a dependency takes a condition, as in {spec: NAME, when: {python: 3.11}}, "
                'and a pip line a marker, as in `NAME; platform_machine == "ppc64le"`; '
                "if it is only a remark, remove its brackets",
            )
        for index in on_the_line:
            when = dependencies[index].when
            arches = tuple(arch for arch in when.get("arch", SUBDIRS) if holds[arch])
            dependencies[index] = dependencies[index]._replace(when=when | {"arch": arches})
    return replace(recipe, dependencies=tuple(dependencies))


def _selectors(texts: dict[Path, str], files: list[KeyFile]) -> Iterator[tuple[Place, str]]:
    """Yield the selectors in the files' comments, but none inside a value, such as a command."""
    values = _with_hash_sign(node for file in files for node in file.entries.values())
    in_values = {selector_of(f" {line}") for value in values for line in value.split("\n")}
    for path, text in texts.items():
        for number, line in enumerate(text.split("\n"), 1):
            selector = "" if line.lstrip().startswith("#") else selector_of(line)
            is_extra = re.search(rf"\s#.*\w\[{re.escape(selector)}\]", line)  # As in jax[cuda12].
            if is_extra or selector in in_values:
                continue
            words = re.findall(r"\w+", selector.lower())
            if any(known_arch(word) or word in _KNOWN or _FACT.fullmatch(word) for word in words):
                yield Place(str(path), number), selector


def _with_hash_sign(nodes: Iterable[Node]) -> Iterator[str]:
    """Yield the texts, at any depth, that hold a `#`."""
    for node in nodes:
        if isinstance(node.value, str):
            yield from [node.value] if "#" in node.value else []
        else:
            inner = node.value.values() if isinstance(node.value, dict) else node.value
            yield from _with_hash_sign(inner)


def _judge(node: ast.expr, arch: str) -> bool | None:
    """Evaluate a selector. Return None if it depends on something other than the platform."""
    if isinstance(node, ast.Name) and node.id in _KNOWN:
        return node.id in _TRUE[arch]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        inner = _judge(node.operand, arch)
        return None if inner is None else not inner
    if isinstance(node, ast.BoolOp):
        verdicts = [_judge(value, arch) for value in node.values]
        decisive = isinstance(node.op, ast.Or)
        if decisive in verdicts:
            return decisive
        return None if None in verdicts else not decisive
    if isinstance(node, ast.Compare):
        test = re.fullmatch(r"(?:target|build)_platform ([=!])= '([\w-]+)'", ast.unparse(node))
        return (test[2] == SUBDIRS[arch]) == (test[1] == "=") if test else None
    return None
