"""What a provider is, and what it is told."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.model import Step, Value, exists, only_when, value_of
from envbuild.lock.stored import StoredLock


class Subject(NamedTuple):
    """The stack to activate. `home` is its prefix, as activation will name it.

    `path` is where its files lie now, and is None for the scripts beside a lock. Until it
    `is_complete`, a post-link script may still add files. `oneapi` and `hooks` are the steps
    that come from other people's scripts.
    """

    stored: StoredLock
    home: Value
    path: Path | None = None
    is_complete: bool = False
    oneapi: Sequence[Step] = ()
    hooks: Sequence[Step] = ()

    def inside(self, relative: str) -> Value:
        return value_of(*self.home, f"/{relative}")

    def if_it_has(self, files: Sequence[str], steps: Sequence[Step]) -> list[Step]:
        """Decided now if that can be known, and else at activation. Any one file is enough."""
        if self.path and any(os.path.lexists(self.path / file) for file in files):
            return list(steps)
        return [] if self.is_complete else only_when(exists(*map(self.inside, files)), steps)

    def compile_paths(self) -> list[Step]:
        # LD_RUN_PATH lets what users build find the prefix's libraries. LD_LIBRARY_PATH would
        # also hand the prefix's libcrypto to the host's ssh.
        return [
            Step("prepend", "CPATH", self.inside("include")),
            Step("prepend", "LIBRARY_PATH", self.inside("lib")),
            Step("prepend", "LD_RUN_PATH", self.inside("lib")),
        ]


class Provider(NamedTuple):
    """A higher `order` comes later: its entries and flags stand first, and its values win."""

    order: int
    steps: Callable[[Subject], list[Step]]
