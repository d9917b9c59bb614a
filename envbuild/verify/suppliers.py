"""The cluster's own software that an environment may take libraries from."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from envbuild.knowledge.system_libraries import CUDA_LIBRARIES, MPI_LIBRARIES, any_of
from envbuild.model.externals import External
from envbuild.util import host
from envbuild.verify.library_path import LibraryPath
from envbuild.verify.subject import Subject


class Supplier(NamedTuple):
    """`libraries` matches what it is known to supply, and is None where that could be anything."""

    label: str
    # Where it lies. None for the system's own directories, and for a module.
    root: str | None
    is_visible: bool
    # Searched after the loader's own places.
    directories: tuple[str, ...] = ()
    libraries: re.Pattern[str] | None = None

    def holds(self, path: str) -> bool:
        roots = (f"{self.root}/", f"{os.path.realpath(self.root)}/") if self.root else ()
        return path.startswith(roots)

    def should_supply(self, name: str) -> bool:
        return self.holds(name) or bool(self.libraries and self.libraries.match(Path(name).name))

    def may_supply(self, name: str) -> bool:
        return self.libraries is None or self.should_supply(name)

    def directories_for(self, name: str) -> tuple[str, ...]:
        """An external in /usr does not make everything else on this host count."""
        if self.root:
            return () if "/" in name else self.directories
        return self.directories if self.may_supply(name) else ()


def suppliers_of(subject: Subject, library_path: LibraryPath) -> list[Supplier]:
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


def is_visible(external: External, subject: Subject) -> bool:
    """Whether this host has the external's prefix, as the target has it."""
    if external.prefix is None or not os.path.isdir(external.prefix):
        return False
    if external.lib_dirs:
        return True
    # Every host has a /usr, and that of a login node may lack what the others have there.
    folders = [folder for folder in _system_directories(subject) if os.path.isdir(folder)]
    libraries = _libraries(external)
    names = (name for folder in folders for name in os.listdir(folder))
    return subject.target.arch == host.arch() and (
        not libraries or any(map(libraries.match, names))
    )


def external_supplier(external: External, subject: Subject) -> Supplier:
    label = f"the external {external.name} ({external.prefix or external.module})"
    root = external.prefix if external.lib_dirs else None
    folders = external.lib_dirs or (_system_directories(subject) if external.prefix else ())
    return Supplier(label, root, is_visible(external, subject), folders, _libraries(external))


def _libraries(external: External) -> re.Pattern[str] | None:
    if external.libraries:
        return any_of(" ".join(external.libraries))
    return MPI_LIBRARIES if external.is_mpi else CUDA_LIBRARIES if external.is_cuda else None


def _system_directories(subject: Subject) -> tuple[str, ...]:
    machine = subject.target.arch.replace("ppc", "powerpc")
    return "/usr/lib64", f"/usr/lib/{machine}-linux-gnu", "/usr/lib"
