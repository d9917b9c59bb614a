"""A target's `externals`: software that the cluster supplies. A recipe `uses` them by name."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.knowledge.mpi import implementation_named
from envbuild.model.keys import unique
from envbuild.model.locations import read_absolute_path
from envbuild.model.variables import read_variables
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node


class External(NamedTuple):
    """One piece of the cluster's software, found by its `prefix` or its `module`.

    `libraries` names what it supplies, for a host that cannot see its `prefix`.
    """

    name: str
    kind: str | None = None
    version: str | None = None
    prefix: str | None = None
    module: str | None = None
    slurm_mpi: str | None = None
    libraries: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()

    @property
    def mpi_implementation(self) -> str | None:
        """The MPI that it is, such as `mpich`, told by its `kind`, else by its name or module."""
        words = [self.kind] if self.kind else [self.name, *(self.module or "").split("/")]
        return next(filter(None, map(implementation_named, words)), None)

    @property
    def is_mpi(self) -> bool:
        named = self.kind or self.name.lower()
        return "mpi" in (named, self.name.lower()) or bool(implementation_named(named))

    @property
    def is_cuda(self) -> bool:
        return (self.kind or self.name.lower()) in ("cuda", "cudatoolkit", "cuda-toolkit")

    @property
    def bin_dirs(self) -> tuple[str, ...]:
        return self._search_dirs("bin")

    @property
    def include_dirs(self) -> tuple[str, ...]:
        return self._search_dirs("include")

    @property
    def lib_dirs(self) -> tuple[str, ...]:
        """Its `lib` and `lib64`. The host that asks may not see which of them exists."""
        return self._search_dirs("lib", "lib64")

    def _search_dirs(self, *names: str) -> tuple[str, ...]:
        # The system's directories are searched anyway, and first they would hide the environment's.
        if self.prefix in (None, "/", "/usr"):
            return ()
        return tuple(f"{self.prefix}/{name}" for name in names)


def external_mpi(externals: Iterable[External]) -> External | None:
    return next((external for external in externals if external.is_mpi), None)


def external_cuda(externals: Iterable[External]) -> External | None:
    return next((external for external in externals if external.is_cuda), None)


def read_uses(node: Node) -> tuple[str, ...]:
    return unique(safe_name(item.text().strip(), "external", item.place) for item in node.items())


def read_externals(node: Node) -> tuple[External, ...]:
    return tuple(_external(name, entry) for name, entry in sorted(node.mapping().items()))


def _external(name: str, node: Node) -> External:
    stated = node.fields(External._fields[1:])
    if not stated.keys() & {"prefix", "module"}:
        raise node.error("an external needs a 'prefix', a 'module' or both")

    def text(key: str, form: str, example: str) -> str | None:
        return _matching(stated[key], form, example) if key in stated else None

    prefix = read_absolute_path(stated["prefix"]) if "prefix" in stated else None
    kind = text("kind", r"[\w-]+", "mpich")
    libraries = stated["libraries"].items() if "libraries" in stated else []
    return External(
        name=safe_name(name, "external", node.place),
        kind=kind and kind.lower(),
        version=text("version", r"\d[\w.+-]*", "4.2"),
        prefix=prefix and (prefix.rstrip("/") or "/"),
        module=text("module", r"\w[\w.+@/-]*", "mpich/4.2"),
        slurm_mpi=text("slurm_mpi", r"\w+", "pmi2"),
        libraries=unique(_matching(item, r"[\w.+*-]+", "libmpi.so.12") for item in libraries),
        env=read_variables(stated["env"]) if "env" in stated else (),
    )


def _matching(node: Node, form: str, example: str) -> str:
    if not re.fullmatch(form, text := node.text().strip(), re.A):
        raise node.error(f"'{text}' is not valid here", f"write it like {example}")
    return text
