"""The modules and Python programs that an installed package offers, and which failures count.

envbuild imports this. A node that has no envbuild runs it for what it has built from source, with
a site-packages directory and a distribution's name. So it is for Python 3.6 or later, and needs
only the standard library.
"""

import ast
import csv
import mmap
import os
import re
import sys
import warnings
from collections import defaultdict
from importlib.util import find_spec
from typing import NamedTuple

# How much a failure to load counts.
MAIN = "main"  # Always.
SECOND = "second"  # Unless all that it lacks belongs to an extra that was not asked for.
SIDE = "side"  # Unless all that it lacks is a package that is not installed.
STRAY = "stray"  # The same, or it is a leftover: a script, or code for an older Python.

_UNTIL_3_11 = "asynchat asyncore distutils imp smtpd"
_UNTIL_3_12 = """aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap nis nntplib ossaudiodev
    pipes sndhdr spwd sunau telnetlib uu xdrlib"""
# The modules that older code takes for granted, each with the setting that brings it back.
DROPPED = {
    "pkg_resources": "add `setuptools<81` to the recipe",
    **dict.fromkeys(_UNTIL_3_11.split(), 'set `python: "3.11"`'),
    **dict.fromkeys(_UNTIL_3_12.split(), 'set `python: "3.12"`'),
}

# A package with more top-level modules than these beside its main one has shipped its source tree.
_MOST_OTHERS = 3
# What a script meets when it is imported: no arguments, no input and no files.
_OF_A_SCRIPT = (IndexError, KeyError, EOFError, FileNotFoundError, SystemExit)
_MODULE = re.compile(r"(\w+)(\.py|(\.(abi3|cpython-[^.]+|pypy[^.]+))?\.so)$")
# Parts of a source tree that builds ship by accident. Importing them can do anything.
_PROJECT_PART = re.compile(
    r"(\w+_)?(test|testing|unittest|doc|example|demo|sample|bench|benchmark|script)s?$"
    r"|test_|(setup|conftest|conf|build|noxfile|manage)$",
    re.I,
)
_DECLARES_NAMESPACE = re.compile(r"extend_path\b.*__path__|declare_namespace\(", re.S)
_STARTS_PYTHON = re.compile(r"#!.*python|#!/bin/sh\n(.*\n)?.*exec.*python")
_METADATA = re.compile(r"([^/-]+)[^/]*\.(dist|egg)-info(/|$)")


class Loadable(NamedTuple):
    """A module, or a program by its path in `bin`.

    `imports` are what loading it takes, each as `module` or `module:attribute`.
    """

    name: str
    rank: str
    imports: "tuple[str, ...]"

    @property
    def is_program(self) -> bool:
        return "/" in self.name

    def __str__(self) -> str:
        """Return it as one word for `imports.bash`."""
        return "\t".join([self.rank, self.name, *self.imports])


def module(name: str, rank: str = MAIN) -> Loadable:
    """Return the loadable that imports one module."""
    return Loadable(name, rank, (name,))


class InstalledPackage:
    """A conda package or a distribution. `paths` are those of its files, and are absolute."""

    def __init__(self, name: str, paths: "list[str]", site_packages: "list[str]") -> None:
        self._paths, self._site_packages = paths, site_packages
        named = {}
        for root in sorted(self._roots(), key=len):
            named.update({p: p[len(root) + 1 :] for p in paths if p.startswith(root + "/")})
        # Each file on Python's path, by its name from there.
        self._importable = {relative: path for path, relative in named.items()}
        listed = {found.group(1) for found in map(_METADATA.match, self._importable) if found}
        self._names, self._is_distribution = {name, *listed}, bool(listed)
        self._outside = [path for path in paths if path not in named]

    def _roots(self) -> "list[str]":
        """Return site-packages, and the directories that the package's .pth files add."""
        roots = list(self._site_packages)
        for path in self._paths:
            folder = os.path.dirname(path)
            if path.endswith(".pth") and folder in self._site_packages:
                lines = (line.strip() for line in _read(path).splitlines())
                roots += [os.path.normpath(os.path.join(folder, line)) for line in lines if line]
        return roots

    def _metadata(self, *files: str) -> str:
        names = (name for name in self._importable if name.partition("/")[2] in files)
        return "\n".join(_read(self._importable[name]) for name in names if _METADATA.match(name))

    def _entry_points(self) -> "list[tuple[bool, str, str]]":
        """Return whether each entry point is a program, its name, and what it leads to."""
        points, is_program = [], False
        for line in self._metadata("entry_points.txt").splitlines():
            name, equals, target = map(str.strip, line.partition("="))
            if name.startswith("["):
                is_program = name in ("[console_scripts]", "[gui_scripts]")
            elif equals:
                points.append((is_program, name, target))
        return points

    def modules(self) -> "list[Loadable]":
        """Return the top-level modules, with the main ones first."""
        tops = _top_levels(self._importable)
        own = [top for top in tops if any(_plain(top) == _plain(name) for name in self._names)]
        meant = [top for top in tops if top in own or not _is_project_part(top)]
        meant = meant or [top for top in tops if self._is_alike(top) and "_" in top]
        public = [top for top in meant if "._" not in f".{top}"] or meant
        alike = [top for top in public if self._is_alike(top)]
        # Under another name, what a directory with no __init__.py holds may be mere data.
        plain = [top for top in public if "." not in top]
        packages = [top for top in public if tops[top]] if not (alike or plain) else []
        main = [top for top in own if top in public] or alike or plain
        main = main or (packages if len(packages) == 1 else [])
        plugins = {to.partition(":")[0] for is_ours, _, to in self._entry_points() if not is_ours}
        others = [top for top in [*alike, *plain, *packages] if top not in {*main, *plugins}]
        others = list(dict.fromkeys(others))
        # A program that is no Python distribution ships modules for its own interpreter.
        if not (own or self._is_distribution) and any(map(_is_compiled_program, self._outside)):
            return [module(top, STRAY) for top in main]
        ranked = [module(top, SECOND if top in alike else STRAY) for top in others]
        return [module(top) for top in main] + (ranked if len(ranked) <= _MOST_OTHERS else [])

    def _is_alike(self, top: str) -> bool:
        return any(resembles(top, name) for name in self._names)

    def programs(self, prefix: str) -> "list[Loadable]":
        """Return the Python programs in `bin`."""
        in_bin = [path for path in self._paths if os.path.dirname(path) == prefix + "/bin"]
        scripts = [path for path in sorted(in_bin) if _STARTS_PYTHON.match(_read(path, 4096))]
        targets = {name: to for is_program, name, to in self._entry_points() if is_program}
        central = {each.name for each in self.modules() if each.rank != STRAY}
        programs = []
        for path in scripts:
            name = os.path.basename(path)
            target = targets.get(name, "")
            start = target.partition(":")[0].strip()
            is_its_own = len(scripts) == 1 or _plain(name) in map(_plain, self._names)
            # One that starts deep in a subpackage belongs to a part that few users need.
            is_central = is_its_own or start in central or start.rpartition(".")[0] in central
            rank = SECOND if is_central and "[" not in target else SIDE if target else STRAY
            programs.append(Loadable("bin/" + name, rank, _leading_imports(_read(path))))
        return programs

    def unmet_extras(self) -> "list[str]":
        """Return the distributions that only its extras need and that are not installed.

        Each is followed by its extra, in brackets.
        """
        pattern = r"""^Requires-Dist: *([\w.-]+).*extra *== *['"]([\w.-]+)"""
        needs = re.findall(pattern, self._metadata("METADATA", "PKG-INFO"), re.M)
        for section in re.split(r"^\[", self._metadata("requires.txt"), flags=re.M)[1:]:
            extra = re.split(r"[]:]", section)[0]
            needs += [(name, extra) for name in re.findall(r"\n([\w.-]+)", section) if extra]
        entries = (entry for folder in self._site_packages for entry in os.listdir(folder))
        installed = {_plain(found.group(1)) for found in map(_METADATA.match, entries) if found}
        unmet = [f"{name}[{extra}]" for name, extra in needs if _plain(name) not in installed]
        return list(dict.fromkeys(unmet))


def distribution_files(site_packages: str, name: str) -> "list[str]":
    """Return the paths in a distribution's RECORD."""
    paths = []
    for entry in os.listdir(site_packages):
        if entry.endswith(".dist-info") and _plain(entry.partition("-")[0]) == _plain(name):
            rows = csv.reader(_read(os.path.join(site_packages, entry, "RECORD")).splitlines())
            paths += [os.path.normpath(os.path.join(site_packages, row[0])) for row in rows if row]
    return paths


def _top_levels(files: "dict[str, str]", namespace: str = "") -> "dict[str, bool]":
    """Return the modules among the files, each with whether it is a package.

    A namespace such as `google` stands for what lies in it.
    """
    tops = {}
    folders = defaultdict(dict)  # type: dict[str, dict[str, str]]
    for relative, path in sorted(files.items()):
        head, slash, rest = relative.partition("/")
        found = _MODULE.match(head)
        if slash and head.isidentifier() and head != "__pycache__":
            folders[head][rest] = path
        elif found and found.group(1).isidentifier() and not head.startswith("__"):
            is_library = found.group(2) == ".so" and not is_extension(path)
            if not (slash or is_library):
                tops[namespace + found.group(1)] = False
    for name, inside in folders.items():
        start = [path for file, path in inside.items() if re.match(r"__init__\.(py|.*so)$", file)]
        if start and not _DECLARES_NAMESPACE.search(_read(start[0], 512)):
            tops[namespace + name] = True
        else:
            below = _top_levels(inside, f"{namespace}{name}.")
            tops.update({namespace + name: True} if start else {})
            tops.update(below)
    return tops


def is_extension(path: str) -> bool:
    """Return whether a file whose name has no Python's tag is a module, and not just a library."""
    name = os.path.basename(path).partition(".")[0]
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(os.fsencode(f"PyInit_{name}\0")) >= 0
    except (OSError, ValueError):
        return False


def _is_compiled_program(path: str) -> bool:
    return os.path.dirname(path).endswith("/bin") and _read(path, 4) == "\x7fELF"


def _is_project_part(top: str) -> bool:
    return any(map(_PROJECT_PART.match, top.split(".")))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def resembles(dotted: str, distribution: str) -> bool:
    """Return whether a module seems named after a distribution, as `sklearn` after scikit-learn."""
    name, whole = _plain(dotted), _plain(distribution)
    if "." in dotted:
        return whole in (name, _plain(dotted.rpartition(".")[2])) or whole.startswith(name)
    shorter, longer = sorted([name, whole], key=len)
    stem = shorter.rstrip("0123456789")  # As in cv2.
    is_part = len(shorter) > 2 and len(stem) > 1 and stem in longer
    return is_part or (len(name) > 2 and bool(re.match(".*".join(name), whole)))


def _leading_imports(script: str) -> "tuple[str, ...]":
    """Return what a script imports before it does anything else."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pending = ast.parse(script).body
    except (SyntaxError, ValueError):  # It may be for a newer Python than this one.
        return ()
    imports = []
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, ast.Import):
            imports += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            imports += [f"{statement.module}:{alias.name}" for alias in statement.names]
        elif isinstance(statement, ast.If) and "'__main__'" in ast.dump(statement.test):
            pending = statement.body + pending
        elif not _is_inert(statement):
            break
    return tuple(name for name in imports if not name.startswith(("__future__:", "None:")))


def _is_inert(statement: ast.stmt) -> bool:
    """Return whether a statement surely leaves alone where and how modules are found."""
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return True
    acts = (ast.Call, ast.Attribute, ast.Subscript)
    is_simple = isinstance(statement, (ast.Expr, ast.Assign))
    return is_simple and not any(isinstance(node, acts) for node in ast.walk(statement))


def _read(path: str, size: int = -1) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(size)
    except OSError:
        return ""


def excuse(error: BaseException, rank: str, unmet_extras: "list[str]") -> str:
    """Return why a failure to load does not count, or "" if it does."""
    if rank == MAIN:
        return ""
    chain = causes(error)
    missing = [each.name for each in chain if isinstance(each, ModuleNotFoundError) and each.name]
    if not all(map(_is_absent, missing)) or (rank != STRAY and DROPPED.keys() & set(missing)):
        return ""
    for need in unmet_extras:
        name, extra = need[:-1].split("[")
        words = rf"\[{re.escape(extra)}\]|\b{re.escape(name)}\b"
        is_named = not missing and re.search(words, str(error), re.I)
        if is_named or any(resembles(each, name) for each in missing):
            return f"needs the extra [{extra}], which was not asked for"
    # A package that catches the error knows that the module is optional.
    is_expected = bool(unmet_extras) and len(chain) > 1
    if missing and (rank != SECOND or is_expected):
        return f"needs {missing[0]}, which is not installed"
    if rank == STRAY and isinstance(error, SyntaxError):
        return "is written for another Python"
    status = error.code if isinstance(error, SystemExit) else 1
    wants_arguments = status in (None, 0, 2) or "usage" in str(status).lower()
    is_script = wants_arguments or (rank == STRAY and isinstance(error, _OF_A_SCRIPT))
    return "starts to run when it is imported" if is_script and len(chain) == 1 else ""


def causes(error: BaseException) -> "list[BaseException]":
    """Return an exception, and then those that led to it."""
    chain = [error]
    while True:
        earlier = chain[-1].__cause__ or chain[-1].__context__
        if earlier is None or earlier in chain:
            return chain
        chain.append(earlier)


def _is_absent(name: str) -> bool:
    """Return whether a module's whole package is missing, and not just a part of it."""
    parent = name.rpartition(".")[0]
    if not parent:
        return name not in sys.modules and find_spec(name) is None
    return getattr(sys.modules.get(parent), "__file__", None) is None


if __name__ == "__main__":
    prefix, name, *folders = sys.argv[1:]
    package = InstalledPackage(name, distribution_files(folders[0], name), folders)
    print(" ".join(package.unmet_extras()))
    print("\n".join(map(str, package.modules() + package.programs(prefix))))
