"""Creating, listing and removing environments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_tuple, optional_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection

if TYPE_CHECKING:
    from envbuild.operations.create import Created
    from envbuild.operations.gc import Collected
    from envbuild.operations.listing import ListedRecipe
    from envbuild.operations.rollback import RolledBack


class EnvironmentMethods(WorkspaceBase):
    @api_method
    def create(
        self,
        lock: Where | None = None,
        *,
        prefix: Where | None = None,
        foreign: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        rebuild: bool = False,
        **variant: Option,
    ) -> Created:
        from envbuild.operations.create import CreateOptions, create
        from envbuild.operations.lock_references import default_lock

        context = self._context
        stored = (
            self._lock(lock, variant, may_lock=True)
            if lock is not None
            else default_lock(context, Selection(**variant))
        )
        options = CreateOptions(
            optional_path(prefix), foreign, verify, pyc, as_tuple(accept_license), rebuild
        )
        return create(context, stored, options)

    @api_method
    def recipes(self) -> list[ListedRecipe]:
        from envbuild.operations.listing import list_recipes

        return list_recipes(self._context)

    @api_method
    def rollback(self, env: Where, **variant: Option) -> RolledBack:
        from envbuild.operations.env_references import resolve_deployment
        from envbuild.operations.rollback import rollback

        context = self._context
        return rollback(context.reporter, resolve_deployment(context, env, Selection(**variant)))

    @api_method
    def gc(self, *, keep: int | None = None, dry_run: bool = False) -> Collected:
        from envbuild.operations.gc import gc

        return gc(self._context, keep=keep, dry_run=dry_run)
