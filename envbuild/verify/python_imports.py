"""The compiled files that a Python import is certain to load, read from its sources.

An import is certain unless it stands in a function, in one branch of an `if` that the platform
does not decide, or in a `try` that can carry on without it.
"""

import ast
import math
import operator
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from envbuild.verify.facts import Facts
from envbuild.verify.subject import Subject

EXTENSION = re.compile(r"(?P<name>\w+)(\.(?P<tag>abi3|cpython-[^.]+|pypy[^.]+))?\.so")
_OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "load_library", "dlopen")
_NOT_LOAD_ERRORS = ("ModuleNotFoundError", "AttributeError", "KeyError", "NameError", "TypeError")
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.GtE: operator.ge,
    ast.In: lambda item, among: item in among,
    ast.NotIn: lambda item, among: item not in among,
}
_ON_LINUX = {"sys.platform": "linux", "os.name": "posix", "platform.system()": "Linux"}
_LONG_STRING = re.compile(r"\"\"\".*?\"\"\"|'''.*?'''", re.S)
_DEFINITION = re.compile(r"^(?:def |async def |class |@).*\n(?:[ \t)#].*\n|\n)*", re.M)
_NEXT_STATEMENT = re.compile(r"\n(?!(else|elif|except|finally)\b)(?=\w)|\Z")


@dataclass
class ImportedFiles:
    """The compiled files that one import loads."""

    extensions: list[Path] = field(default_factory=list)
    # The file names of the libraries that it opens through ctypes.
    libraries: list[str] = field(default_factory=list)
    # Whether it has any code that opens libraries, and so may find them where no loader looks.
    opens_libraries: bool = False
    # Whether it may have extensions loaded before their functions are looked up.
    binds_lazily: bool = False


class PythonImports:
    """Follows imports through an environment's Python sources, without running them."""

    def __init__(self, subject: Subject, facts: Facts) -> None:
        self._root, self._facts = f"{subject.path}/", facts
        standard = [folder.parent for folder in subject.all_site_packages]
        self._roots = [*standard, *(f / "lib-dynload" for f in standard)]
        for folder in subject.all_site_packages:
            added = (line for pth in folder.glob("*.pth") for line in _text_of(pth).split())
            self._roots += [folder, *filter(os.path.isdir, (folder / line for line in added))]
        versions = [re.sub(r"\D", "", folder.name) for folder in standard]
        self._tags = ("abi3", "pypy", *(f"cpython-{version}" for version in versions))
        self._platform: dict[str, Any] = dict(_ON_LINUX)
        for folder in standard[:1]:
            self._platform["sys.version_info"] = (
                *map(int, re.findall(r"\d+", folder.name)),
                math.inf,
            )
        self._listing = cache(_list)
        self._extensions_in = cache(self._list_extensions)
        self._visit = cache(self._read_module)

    def of(self, *modules: str, with_neighbours: bool = False) -> ImportedFiles:
        """Return the compiled files that importing the modules is certain to load.

        With `with_neighbours`, a first one that is seen to load none of its own must do so in
        some other way, and every extension in its directory counts.
        """
        imported, seen = ImportedFiles(), set()
        pending = list(reversed(modules))
        while pending:
            name = pending.pop()
            parent = name.rpartition(".")[0]
            if parent and parent not in seen:
                pending += [name, parent]
            elif name not in seen:
                seen.add(name)
                own, further = self._visit(name)
                imported.extensions += own.extensions
                imported.libraries += own.libraries
                imported.opens_libraries |= own.opens_libraries
                imported.binds_lazily |= own.binds_lazily
                pending += reversed(further)
        folders = (
            [root.joinpath(*modules[0].split(".")) for root in self._roots]
            if with_neighbours
            else []
        )
        if not any(file.is_relative_to(f) for f in folders for file in imported.extensions):
            for folder in folders:
                imported.extensions += self._extensions_in(str(folder)).values()
        return imported

    def _read_module(self, module: str) -> tuple[ImportedFiles, list[str]]:
        """Return a module's own compiled files, and the modules that it imports."""
        file = self.find(module)
        if file is None or file.suffix == ".so":
            return ImportedFiles([file] if file else []), []
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        question = f"imports in {package} on {self._platform.get('sys.version_info')}"
        path = str(file).removeprefix(self._root)
        *own, modules = self._facts.recall(question, path, lambda: self._read_source(file, package))
        return ImportedFiles([], *own), modules

    def _read_source(self, file: Path, package: str) -> tuple[list[str], bool, bool, list[str]]:
        """Return a source's `ImportedFiles` less the extensions, and the modules it imports."""
        text = _text_of(file)
        statements = _statements(text)
        found = list(_certain(statements or [], package, self._platform))
        libraries = [name for is_library, name in found if is_library]
        modules = [name for is_library, name in found if not is_library]
        opens_libraries = statements is None or any(opener in text for opener in _OPENERS)
        binds_lazily = "RTLD_LAZY" in text and "setdlopenflags" in text
        return libraries, opens_libraries, binds_lazily, modules

    def find(self, module: str) -> Path | None:
        """Return the file that Python would load for a module, if there is one."""
        *packages, name = module.split(".")
        for root in self._roots:
            folder = "/".join([str(root), *packages])
            listed = self._listing(folder)
            if name in listed:
                if extension := self._extensions_in(f"{folder}/{name}").get("__init__"):
                    return extension
                if "__init__.py" in self._listing(f"{folder}/{name}"):
                    return Path(folder, name, "__init__.py")
            if extension := self._extensions_in(folder).get(name):
                return extension
            if f"{name}.py" in listed:
                return Path(folder, f"{name}.py")
        return None

    def _list_extensions(self, folder: str) -> dict[str, Path]:
        """Return a directory's extensions for this Python, by their modules' names."""
        return {
            match["name"]: Path(folder, match[0])
            for match in map(EXTENSION.fullmatch, sorted(self._listing(folder), reverse=True))
            if match and (not match["tag"] or match["tag"].startswith(self._tags))
        }


def _list(folder: str) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(folder))
    return set()


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8-sig", errors="replace") + "\n"
    return ""


def _statements(text: str) -> list[ast.stmt] | None:
    """Return a source's top-level statements, or None if it cannot be parsed."""
    for source in (_outline(text), text):
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _without_dead_branches(ast.parse(source))
    return None


def _outline(text: str) -> str:
    """Cut out definitions and what follows the last import, which would take seconds to parse."""
    outline = _DEFINITION.sub("", _LONG_STRING.sub('""', text))
    last = max(outline.rfind(word) for word in ("import", *_OPENERS))
    end = _NEXT_STATEMENT.search(outline, last) if last >= 0 else None
    return outline[: end.end()] if end else ""


def _without_dead_branches(module: ast.Module) -> list[ast.stmt]:
    """Return a module's statements, with an `if` that is never true replaced by its `else`.

    All of numpy's imports stand in the `else` of a flag that only its own build sets.
    """
    statements: list[ast.stmt] = []
    for statement in module.body:
        match statement:
            case ast.If(test=ast.Name(id=flag), orelse=[_, *_]) if _is_always_false(flag, module):
                statements += statement.orelse
            case _:
                statements.append(statement)
    return statements


def _is_always_false(flag: str, module: ast.Module) -> bool:
    bindings = falsehoods = 0
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=False)):
                falsehoods += name == flag
            case ast.Name(id=name, ctx=ast.Store()):
                bindings += name == flag
            case ast.alias(name=name, asname=alias):
                bindings += (alias or name) == flag
    return 0 < falsehoods == bindings


def _certain(
    statements: Sequence[ast.stmt], package: str, facts: dict[str, Any]
) -> Iterator[tuple[bool, str]]:
    """Yield each module that the statements import, and with True each library that they open."""
    certain = partial(_certain, package=package, facts=facts)
    for statement in statements:
        match statement:
            case ast.Import(names=names):
                yield from ((False, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                source = _absolute("." * level + (module or ""), package)
                yield from ((False, f"{source}.{alias.name}") for alias in names)
            case ast.If(test=test, body=body, orelse=orelse):
                if (holds := _holds(test, facts | {"__package__": package})) is not None:
                    yield from certain(body if holds else orelse)
                else:
                    either = set(_with_packages(certain(orelse)))
                    yield from (name for name in _with_packages(certain(body)) if name in either)
            case ast.Try(body=body, handlers=handlers, orelse=orelse):
                if all(isinstance(handler.body[-1], ast.Raise) for handler in handlers):
                    yield from certain([*body, *orelse])
                elif all(map(_passes_on_load_errors, handlers)):  # Another error may skip the rest.
                    yield from certain(body[:1])
            case ast.With(items=items, body=body):
                if not any("suppress" in ast.dump(item) for item in items):
                    yield from certain(body)
            case ast.Expr(value=ast.Call() as call) | ast.Assign(value=ast.Call() as call):
                yield from ((True, name) for name in _opened_by(call))
                match _name_of(call.func), call.args:
                    case "import_module", [ast.Constant(value=str(name)), *_]:
                        yield False, _absolute(name, package)


def _absolute(name: str, package: str) -> str:
    """Return the module that a name, perhaps with leading dots, means in a package."""
    level = len(name) - len(name.lstrip("."))
    start = package.rsplit(".", level - 1)[0] if level else ""
    return ".".join(filter(None, [start, name[level:]]))


def _holds(test: ast.expr, facts: dict[str, Any]) -> bool | None:
    """Return the outcome of a test that asks only for `facts`, or else None."""
    match test:
        case ast.BoolOp(op=op, values=values):
            outcomes = {_holds(value, facts) for value in values}
            decisive = isinstance(op, ast.Or)
            return decisive if decisive in outcomes else None if None in outcomes else not decisive
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return None if (holds := _holds(operand, facts)) is None else not holds
    with suppress(LookupError, ValueError, TypeError):
        match test:
            case ast.Compare(left=left, ops=[operation], comparators=[right]):
                compare = _COMPARISONS[type(operation)]
                return bool(compare(facts[ast.unparse(left)], ast.literal_eval(right)))
            case ast.Call(func=ast.Attribute(value=text, attr="startswith"), args=[start]):
                return str(facts[ast.unparse(text)]).startswith(ast.literal_eval(start))
            case ast.Name(id=name):
                return bool(facts[name])
    return None


def _passes_on_load_errors(handler: ast.ExceptHandler) -> bool:
    """Return whether an `except` lets an extension's failure to load end the import."""
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    if all(_name_of(kind) in _NOT_LOAD_ERRORS for kind in kinds):
        return True
    match handler.body[-1]:
        # It tells a module that is absent from one that is broken.
        case ast.If(test=test, body=body, orelse=orelse):
            raises = any(isinstance(last, ast.Raise) for last in (*body[-1:], *orelse[-1:]))
            return raises and "No module named" in ast.dump(test)
        case ast.Expr(value=ast.Call(func=function)):
            return _name_of(function) == "exit"
    return isinstance(handler.body[-1], ast.Raise)


def _name_of(node: ast.expr | None) -> str:
    """Return the last word of a name such as `ctypes.CDLL`, or "" for any other expression."""
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _with_packages(found: Iterator[tuple[bool, str]]) -> Iterator[tuple[bool, str]]:
    """Yield each name, and after a module the packages above it."""
    for is_library, name in found:
        yield is_library, name
        while not is_library and (name := name.rpartition(".")[0]):
            yield False, name


def _opened_by(call: ast.Call) -> Iterator[str]:
    """Yield the file names that a call of `CDLL` or its like is given."""
    if _name_of(call.func) in _OPENERS:
        for node in ast.walk(call):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield os.path.basename(node.value)
