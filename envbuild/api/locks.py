"""Writing locks, and looking inside them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_tuple
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Purpose, Selection

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.operations.diff import LockDiff
    from envbuild.operations.lock_tasks import Locked


class LockMethods(WorkspaceBase):
    @api_method
    def lock(
        self,
        *recipes: str,
        source: str | None = None,
        all_variants: bool = False,
        update: bool | Sequence[str] = False,
        check: bool = False,
        portable: bool = False,
        **variant: Option,
    ) -> list[Locked]:
        from envbuild.operations.lock import lock
        from envbuild.operations.lock_tasks import LockOptions

        moving = () if update is True else as_tuple(update or ()) or None
        options = LockOptions(source, all_variants, moving, check, portable)
        return lock(self._context, recipes, Selection(**variant), options)

    @api_method
    def why(self, lock: Where, package: str, **variant: Option) -> list[list[str]]:
        from envbuild.lock.why import chains, find_package

        found = self._lock(lock, variant, Purpose.INSPECT).lock
        return chains(found, find_package(found, package))

    @api_method
    def diff(self, old: Where, new: Where, **variant: Option) -> list[Change]:
        from envbuild.operations.diff import diff

        before, after = (self._lock(lock, variant, Purpose.INSPECT) for lock in (old, new))
        return diff(self._reporter, before, after)

    @api_method
    def diff_git(self, revision: str, *recipes: str, **variant: Option) -> list[LockDiff]:
        from envbuild.operations.diff import diff_git

        return diff_git(self._context.files, revision, recipes, Selection(**variant))
