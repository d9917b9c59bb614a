"""The files that two packages both ship, and whether it matters whose copy is kept.

It is also a program, which refuses a built wheel that would overwrite what another package needs.
For that it is copied into the build's work directory, and may run on Python 3.6 with no envbuild.
"""

import base64
import csv
import glob
import hashlib
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Container, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

_IN_SITE_PACKAGES = re.compile(r"(?:.*/)?site-packages/(([^/.]*).*)")
# Unlike the `alpha.libs` in which a wheel keeps its libraries, this can be imported.
_IN_A_MODULE = re.compile(r"(?:.*/)?site-packages/([^/.]+)(/|(\.[^/]+)?\.(pyi?|so)$)")
_METADATA = re.compile(r"\.(dist|egg)-info(/|$)")
_RUN_OR_LOADED = re.compile(r"(s?bin|lib\w*)/")
_DECLARES_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")
_NO_CODE = re.compile(rb'#.*|"""[\s\S]*?"""|\s+')
_EMPTY = hashlib.sha256().hexdigest()


class PackageFiles:
    """The files that one package ships: each path from `root`, to its sha256 where that is known.

    `originals` may map its paths to its own copies, which other packages cannot have replaced.
    """

    def __init__(self, name: str, root: str, files: "dict[str, str]") -> None:
        self.name, self.root, self.files = name, root, files
        self.originals: dict[str, str] = {}
        # A Python distribution has these. `record` is the path of its RECORD.
        self.version = self.record = ""
        self._used: dict[str, bool] = {}

    def needs(self, path: str) -> bool:
        """Return whether it runs one of its files, so that another package's copy would not do.

        A top-level `docs` or `tests` that it ships by accident is the usual case of one that would.
        """
        found = _IN_SITE_PACKAGES.match(path)
        if not found:
            return bool(_RUN_OR_LOADED.match(path))
        if self.declares_namespace(path):
            return False
        if found[2] not in self._used:
            self._used[found[2]] = self._uses_module(found[2])
        return path.endswith(".pth") or bool(_METADATA.search(path)) or self._used[found[2]]

    def would_miss(self, path: str) -> bool:
        """Return whether it `needs` a file, and that is more than an `__init__.py` with no code."""
        is_marker = path.endswith("/__init__.py") and (
            self.files[path] == _EMPTY or not _NO_CODE.sub(b"", self._read(path))
        )
        return not is_marker and self.needs(path)

    def declares_namespace(self, path: str) -> bool:
        return path.endswith("/__init__.py") and bool(_DECLARES_NAMESPACE.search(self._read(path)))

    def _uses_module(self, top: str) -> bool:
        """Return whether `top` is its main module, or is imported by another of its modules."""
        modules: dict[str, list[str]] = {}
        for path in self.files:
            if path.endswith((".py", ".so")) and module_of(path):
                modules.setdefault(module_of(path), []).append(path)
        if top not in modules:
            return False

        def likelihood(module: str) -> "tuple[bool, bool, int, bool]":
            name = _canonical(module)
            return name == self.name, name in self.name, len(modules[module]), module == top

        importing = re.compile(rb"^\s*(from|import)\s+%s\b" % re.escape(top).encode(), re.M)
        others = (path for module, paths in modules.items() if module != top for path in paths)
        return top == max(modules, key=likelihood) or any(
            importing.search(self._read(path)) for path in others if path.endswith(".py")
        )

    def _read(self, path: str) -> bytes:
        own = self.originals.get(path, f"{self.root}/{path}")
        with suppress(OSError), open(own, "rb") as file:
            return file.read()
        return b""


def module_of(path: str) -> str:
    """Return the top-level module that a file is part of, or "" if there is none."""
    found = _IN_A_MODULE.match(path)
    return found[1] if found else ""


def is_library_file(path: str) -> bool:
    """Return whether a file is in site-packages, and is no distribution's metadata."""
    found = _IN_SITE_PACKAGES.match(path)
    return bool(found and not _METADATA.search(found[1].partition("/")[0]))


def recorded_files(
    root: str, library: str, names: "Container[str] | None" = None
) -> "list[PackageFiles]":
    """Return the distributions in the site-packages `library`, as each one's RECORD lists it.

    With `names`, return only those.
    """
    found = []
    for record in sorted(glob.glob(glob.escape(f"{root}/{library}") + "/*.dist-info/RECORD")):
        folder = os.path.basename(os.path.dirname(record))
        name, _, version = folder[: -len(".dist-info")].partition("-")
        if names is None or _canonical(name) in names:
            package = PackageFiles(_canonical(name), root, _hashes_in(record, library))
            package.version, package.record = version, f"{library}/{folder}/RECORD"
            found.append(package)
    return found


def differing_files(packages: "Iterable[PackageFiles]") -> "dict[str, list[PackageFiles]]":
    """Return each path of which the packages have different copies, with all that ship it."""
    shippers: dict[str, list[PackageFiles]] = {}
    for package in packages:
        for path in package.files:
            shippers.setdefault(path, []).append(package)
    return {
        path: group
        for path, group in shippers.items()
        if len(group) > 1
        and len({package.files[path] for package in group}) > 1
        and len({package.name for package in group}) > 1
    }


def waiver_text(path: str) -> str:
    """Return the entry of `checks.waive` that accepts the clashes in a file's module."""
    found = _IN_SITE_PACKAGES.match(path)
    if found:
        top, slash, _ = found[1].partition("/")
        path = f"*/site-packages/{top}{'/*' if slash else ''}"
    return f'{{check: files, path: "{path}", reason: ...}}'


def read_record(record: str, library: str) -> "dict[str, str]":
    """Return each path in a RECORD of the site-packages `library`, with its sha256 or "".

    A damaged row is left out.
    """
    hashes = {}
    with open(record, encoding="utf-8", errors="surrogateescape") as file:
        for line in file:
            with suppress(csv.Error, ValueError):
                path, stated, _ = next(csv.reader([line]))
                encoded = stated[len("sha256=") :] if stated.startswith("sha256=") else ""
                digest = base64.urlsafe_b64decode(encoded + "==")
                hashes[os.path.normpath(f"{library}/{path}")] = digest.hex()
    return hashes


def _hashes_in(record: str, library: str) -> "dict[str, str]":
    """Return the sha256 of each file in a RECORD, less bytecode, or none if it is unreadable."""
    with suppress(OSError):
        rows = read_record(record, library).items()
        return {path: sha256 for path, sha256 in rows if sha256 and not path.endswith(".pyc")}
    return {}


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def refuse_overwriting(folder: str, prefix: str, library: str, *waived: str) -> None:
    """Exit if the wheel in `folder` would overwrite what another of the prefix's packages needs.

    `waived` are the patterns of the files that it may overwrite.
    """
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as root:
        for wheel in glob.glob(glob.escape(folder) + "/*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(f"{root}/{library}")
        packages = [*recorded_files(root, library), *recorded_files(prefix, library)]
        for path, (built, *others) in sorted(differing_files(packages).items()):
            if built.root != root or any(fnmatchcase(path, pattern) for pattern in waived):
                continue
            for other in others:
                if other.files[path] != built.files[path] and other.would_miss(path):
                    sys.exit(
                        f"envbuild: {built.name} and {other.name} both ship {path}, and differ\n"
                        f"hint: drop one of them, or add {waiver_text(path)} to `checks.waive` "
                        f"to put the files of {built.name} over the other's"
                    )


if __name__ == "__main__":
    refuse_overwriting(*sys.argv[1:])
