"""Selectors such as `# [linux and not ppc64le]`, judged for each Linux architecture."""

import ast
import re

from envbuild.config.selector_comments import SELECTOR
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft
from envbuild.knowledge.platforms import SUBDIRS

_SELECTOR = re.compile(SELECTOR)
_TRUE = {
    "x86_64": {"linux", "unix", "py3k", "linux64", "x86", "x86_64"},
    "ppc64le": {"linux", "unix", "py3k", "ppc64le"},
    "aarch64": {"linux", "unix", "py3k", "aarch64"},
}
_KNOWN = {"win", "win32", "win64", "osx", "osx64", "arm64", "linux32", "s390x", "armv7l"}.union(
    {"py2k", "py27"}, *_TRUE.values()
)


def selector_of(line: str) -> str:
    found = _SELECTOR.search(line)
    return found[1].strip() if found else ""


def selected_arches(draft: Draft, subject: str, selector: str) -> tuple[str, ...]:
    """Where an entry applies. The report says so if that is nowhere, or cannot be told."""
    if not selector:
        return EVERY_ARCH
    try:
        expression = ast.parse(selector.lower(), mode="eval").body
        verdicts = {arch: _judge(expression, arch) for arch in EVERY_ARCH}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        verdicts = dict.fromkeys(EVERY_ARCH)
    arches = tuple(arch for arch, verdict in verdicts.items() if verdict is not False)
    if None in verdicts.values():
        draft.note(subject, "note", f"kept, though [{selector}] is not about the platform alone")
    elif not arches:
        draft.note(f"{subject}  # [{selector}]", "dropped", "it is for another platform")
    return arches


def _judge(node: ast.expr, arch: str) -> bool | None:
    """None where the answer depends on something other than the platform."""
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
