"""What `envbuild lock` is asked, the variants that it works on, and what it reports of each."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.lock.diff import Change
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.model.variant import Variant
from envbuild.operations.stale_locks import stack_now
from envbuild.util.enums import StrEnum


class LockOptions(NamedTuple):
    """The options of `lock`. `every` is `--all`.

    `update` is None to move nothing, empty to move everything, or the packages to move.
    """

    source: str | None = None
    every: bool = False
    update: Sequence[str] | None = None
    check: bool = False
    portable: bool = False

    @property
    def moves_everything(self) -> bool:
        return self.update is not None and not self.update


class LockStatus(StrEnum):
    WRITTEN = "written"
    UNCHANGED = "unchanged"
    FAILED = "failed"
    # What a check finds.
    FRESH = "fresh"
    STALE = "stale"
    MISSING = "missing"


class Locked(NamedTuple):
    """The result for one variant. `reasons` say why it failed, or is stale."""

    recipe: str
    variant: str
    status: LockStatus
    path: str | None = None
    source: str | None = None
    packages: int = 0
    changes: Sequence[Change] = ()
    reasons: Sequence[str] = ()

    @classmethod
    def of(cls, stored: StoredLock, status: LockStatus, path: Path | None) -> "Locked":
        name, variant = stored.stack.name, stored.variant.text
        return cls(name, variant, status, str(path), stored.source, stored.package_count)


class LockTask(NamedTuple):
    """A variant to lock, with the lock that it has."""

    variant: Variant
    previous: StoredLock | None

    @property
    def stack(self) -> Stack:
        """The stack that the recipe asks for today."""
        return stack_now(self.variant, self.previous) if self.previous else self.variant.stack()
