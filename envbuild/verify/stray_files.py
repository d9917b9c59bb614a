"""Files that two packages ship by accident, such as a top-level `docs` or `tests`.

No code of either package runs them, so it does not matter whose copy is installed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from envbuild.model.requirements import canonical_name
from envbuild.verify.subject import Subject

_IN_SITE_PACKAGES = re.compile(r"(?:.*/)?site-packages/([^/.]*)")
_METADATA = re.compile(r"\.(dist|egg)-info(/|$)")
_RUN_OR_LOADED = re.compile(r"(s?bin|lib\w*)/")
_DECLARES_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")


def stray_clashes(subject: Subject, owners: dict[str, str]) -> set[str]:
    """`owners` has the conda package of each file that a wheel would have overwritten."""
    record = subject.record

    @cache
    def needs(package: str, is_wheel: bool, top: str) -> bool:
        files: Iterable[str] = subject.packages.get(package, {}).get("files", ())
        if is_wheel:
            files = [path for path, (wheel, _) in record.pip_files.items() if wheel == package]
            files += [path for path, wheel in record.pip_clashes.items() if wheel == package]
        return _needs(subject.path, package, files, top)

    def is_stray(path: str, wheel: str) -> bool:
        if not (found := _IN_SITE_PACKAGES.match(path)):
            return not _RUN_OR_LOADED.match(path)
        if path.endswith("/__init__.py") and _has(subject.path / path, _DECLARES_NAMESPACE):
            return True
        is_read_by_python = path.endswith(".pth") or _METADATA.search(path)
        return not (
            is_read_by_python
            or needs(wheel, True, found[1])
            or needs(owners[path], False, found[1])
        )

    return {path for path, wheel in record.pip_clashes.items() if is_stray(path, wheel)}


def _needs(root: Path, package: str, files: Iterable[str], top: str) -> bool:
    """Whether `top` is the package's main module, or is imported by another of its modules."""
    modules = defaultdict(list)
    for path in files:
        if path.endswith((".py", ".so")) and (found := _IN_SITE_PACKAGES.match(path)):
            modules[found[1]].append(path)
    if top not in modules:
        return False
    main = max(modules, key=lambda m: (canonical_name(m) == package, len(modules[m]), m == top))
    importing = re.compile(rb"^\s*(from|import)\s+%s\b" % re.escape(top).encode(), re.M)
    others = (path for module, paths in modules.items() if module != top for path in paths)
    return top == main or any(_has(root / p, importing) for p in others if p.endswith(".py"))


def _has(file: Path, pattern: re.Pattern[bytes]) -> bool:
    with suppress(OSError):
        return bool(pattern.search(file.read_bytes()))
    return False
