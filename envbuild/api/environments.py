"""Creating, publishing, listing and removing environments."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from envbuild.api.arguments import Where, as_tuple, optional_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection
from envbuild.errors import BadInput

if TYPE_CHECKING:
    from envbuild.operations.create import Created
    from envbuild.operations.gc import Collected
    from envbuild.operations.hold import Held
    from envbuild.operations.list_published import Published
    from envbuild.operations.listing import ListedRecipe
    from envbuild.operations.publish import Promoted
    from envbuild.operations.retire import Retired
    from envbuild.operations.rollback import RolledBack
    from envbuild.operations.sync import SyncAction


class EnvironmentMethods(WorkspaceBase):
    @overload
    def create(self, lock: Where | None = None, **options: Any) -> Created: ...

    @overload
    def create(self, lock: list[Where] | tuple[Where, ...], **options: Any) -> list[Created]: ...

    @api_method
    def create(
        self,
        lock: Where | Sequence[Where] | None = None,
        *,
        prefix: Where | None = None,
        foreign: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        rebuild: bool = False,
        publish: bool = True,
        locked: bool = False,
        **variant: Any,
    ) -> Created | list[Created]:
        """A list of locks gives a list of results."""
        from envbuild.operations.build import CreateOptions
        from envbuild.operations.create import create_all, locks_to_create

        context = self._context
        options = CreateOptions(
            optional_path(prefix), foreign, verify, pyc, as_tuple(accept_license), rebuild, publish
        )
        references = [] if lock is None else [lock] if isinstance(lock, str | Path) else lock
        is_list = references is lock
        if is_list and not references:
            return []
        selection = Selection(**variant)
        locks = locks_to_create(context, references, selection, locked=locked, foreign=foreign)
        created = create_all(context, locks, options)
        return created if is_list else created[0]

    @api_method
    def sync(
        self,
        *,
        check: bool = False,
        publish: bool = True,
        prune: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
    ) -> list[SyncAction]:
        from envbuild.operations.build import CreateOptions
        from envbuild.operations.sync import sync

        options = CreateOptions(
            verify=verify, pyc=pyc, accept_license=as_tuple(accept_license), publish=publish
        )
        return sync(self._context, options, check=check, prune=prune)

    @api_method
    def publish(
        self, *envs: Where, all: bool = False, verify: bool = True, **variant: Option
    ) -> list[Promoted]:
        from envbuild.operations.publish import publish, staged_deployments

        context = self._context
        if all and envs:
            raise BadInput("name environments or pass --all, not both")
        chosen = staged_deployments(context, envs, Selection(**variant), every=all)
        return publish(context, chosen, verify=verify)

    @api_method
    def retire(self, env: Where, **variant: Option) -> Retired:
        from envbuild.operations.env_references import resolve_deployment
        from envbuild.operations.retire import retire
        from envbuild.publish.deployment import Slot

        context = self._context
        return retire(context, resolve_deployment(context, env, Selection(**variant), list(Slot)))

    @api_method
    def hold(self, env: Where, *, release: bool = False, **variant: Option) -> Held:
        from envbuild.operations.hold import hold

        return hold(self._context, self._prefix(env, variant), release=release)

    @api_method
    def recipes(self) -> list[ListedRecipe]:
        from envbuild.operations.listing import list_recipes

        return list_recipes(self._context)

    @api_method
    def published(self, *, package: str | None = None) -> list[Published]:
        from envbuild.operations.list_published import list_published

        return list_published(self._context, package)

    @api_method
    def rollback(self, env: Where, **variant: Option) -> RolledBack:
        from envbuild.operations.env_references import resolve_deployment
        from envbuild.operations.rollback import rollback

        context = self._context
        return rollback(context, resolve_deployment(context, env, Selection(**variant)))

    @api_method
    def gc(self, *, keep: int | None = None, dry_run: bool = False) -> Collected:
        from envbuild.operations.gc import gc

        return gc(self._context, keep=keep, dry_run=dry_run)
