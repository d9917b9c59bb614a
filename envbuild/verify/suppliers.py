"""Where an environment gets libraries besides its own directories and the system's.

Those are the cluster's software (externals and oneAPI), and what activation puts on
LD_LIBRARY_PATH.
"""

import glob
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.libraries import directories_to_put_first
from envbuild.activation.steps import EXTERNALS
from envbuild.activation.stored import search_path
from envbuild.knowledge.system_libraries import CUDA_LIBRARIES, MPI_LIBRARIES
from envbuild.model.externals import External
from envbuild.util import host
from envbuild.verify.subject import Subject

_ASSIGNMENT = re.compile(r"^[^#\n]*?(?<![\w{$])LD_LIBRARY_PATH=(\S+)", re.M)
_OLD_VALUE = re.compile(
    r"\$\{LD_LIBRARY_PATH:?[-+](\$\{\w+\}|[^}])*\}|\$\{?\w*LD_LIBRARY_PATH\w*\}?"
)


class LibraryPath(NamedTuple):
    """The directories that activation puts on LD_LIBRARY_PATH."""

    directories: tuple[str, ...]
    # A package's script adds an entry that only running it would tell.
    is_partial: bool = False


def library_path(subject: Subject) -> LibraryPath:
    """Return an environment's LD_LIBRARY_PATH, as far as can be told without activating it."""
    entries = search_path(subject.prefix, "LD_LIBRARY_PATH") if subject.lock else []
    if subject.externals:
        theirs = [folder for external in subject.externals for folder in external.lib_dirs]
        theirs += search_path(subject.prefix, "LD_LIBRARY_PATH", EXTERNALS)
        entries += theirs
        at = min(map(entries.index, theirs), default=0)
        entries[at:at] = directories_to_put_first(subject.prefix, theirs)
    if subject.runs_hooks_at_activation:
        entries += _assigned_by_hooks(subject)
    known = [entry for entry in entries if entry.startswith("/") and "$" not in entry]
    return LibraryPath(tuple(dict.fromkeys(known)), len(known) < len(entries))


def _assigned_by_hooks(subject: Subject) -> list[str]:
    """Return the entries that the text of packages' activate.d scripts adds."""
    entries: list[str] = []
    for hook in sorted(subject.path.glob("etc/conda/activate.d/*.sh")):
        with suppress(OSError):
            for value in _ASSIGNMENT.findall(hook.read_text(errors="replace")):
                added = re.sub(r"[\"';]", "", _OLD_VALUE.sub("", value))
                added = re.sub(
                    r"\$\{?CONDA_PREFIX\b\}?", lambda _: subject.record.runtime_prefix, added
                )
                entries += filter(None, added.split(":"))
    return entries


class Supplier(NamedTuple):
    """A piece of the cluster's software that an environment may take libraries from."""

    label: str
    # Where it lies. None for the system's own directories, and for a module.
    root: str | None
    is_visible: bool
    # Searched after the loader's own places.
    directories: tuple[str, ...] = ()
    # Shell patterns for what it is known to supply. With none, that could be anything.
    libraries: tuple[str, ...] = ()

    def holds(self, path: str) -> bool:
        """Return whether a path lies in it."""
        roots = (f"{self.root}/", f"{os.path.realpath(self.root)}/") if self.root else ()
        return path.startswith(roots)

    def should_supply(self, name: str) -> bool:
        """Return whether it is known to supply a library."""
        bare = os.path.basename(name)
        return self.holds(name) or any(fnmatchcase(bare, pattern) for pattern in self.libraries)

    def may_supply(self, name: str) -> bool:
        """Return whether it could supply a library, for all that is known of it."""
        return not self.libraries or self.should_supply(name)

    def directories_for(self, name: str) -> tuple[str, ...]:
        """Return the directories in which to look for a library.

        An external in /usr does not make everything else on this host count.
        """
        if self.root:
            return () if "/" in name else self.directories
        return self.directories if self.may_supply(name) else ()


def suppliers_of(subject: Subject, library_path: LibraryPath) -> list[Supplier]:
    """Return an environment's externals, its oneAPI, and its LD_LIBRARY_PATH's other entries."""
    suppliers = [external_supplier(external, subject) for external in subject.externals]
    for name, folder in subject.record.oneapi.items():
        if not Path(folder).is_relative_to(subject.record.runtime_prefix):
            holding = [at for at, _, files in os.walk(folder) if any(".so" in f for f in files)]
            suppliers.append(Supplier(f"oneAPI's {name}", folder, True, tuple(holding)))
    oneapi = subject.lock.stack.activation.oneapi if subject.lock else None
    if oneapi and oneapi.root != "conda" and subject.runs_hooks_at_activation:
        suppliers.append(Supplier("the target's oneAPI", None, False))
    for folder in library_path.directories:
        is_own = Path(folder).is_relative_to(subject.record.runtime_prefix)
        if not is_own and not any(supplier.holds(f"{folder}/") for supplier in suppliers):
            # Only a host of another kind has reason to lack a directory that activation names.
            is_visible = os.path.isdir(folder) or not subject.runs_hooks_at_activation
            suppliers.append(Supplier(f"{folder} on LD_LIBRARY_PATH", folder, is_visible))
    return suppliers


def external_supplier(external: External, subject: Subject) -> Supplier:
    """Return an external as a supplier of libraries."""
    label = f"the external {external.name} ({external.prefix or external.module})"
    root = external.prefix if external.lib_dirs else None
    folders = external.lib_dirs or (_system_directories(subject) if external.prefix else ())
    return Supplier(label, root, _is_visible(external, subject), folders, _libraries(external))


def signs_of(external: External, subject: Subject) -> list[str]:
    """Return patterns of which one must match a file, on a host that has an external in /usr.

    Every host has a /usr, and that of a login node may lack what the others have there.
    """
    if external.lib_dirs or not external.prefix:
        return []
    patterns = _libraries(external)
    return [f"{folder}/{each}" for folder in _system_directories(subject) for each in patterns]


def _is_visible(external: External, subject: Subject) -> bool:
    """Return whether this host has the external's prefix, as the target has it."""
    if external.prefix is None or not os.path.isdir(external.prefix):
        return False
    if external.lib_dirs:
        return True
    signs = signs_of(external, subject)
    return subject.target.arch == host.arch() and (not signs or any(map(glob.glob, signs)))


def _libraries(external: External) -> tuple[str, ...]:
    if external.libraries:
        return external.libraries
    return MPI_LIBRARIES if external.is_mpi else CUDA_LIBRARIES if external.is_cuda else ()


def _system_directories(subject: Subject) -> tuple[str, ...]:
    machine = subject.target.arch.replace("ppc", "powerpc")
    return "/usr/lib64", f"/usr/lib/{machine}-linux-gnu", "/usr/lib"
