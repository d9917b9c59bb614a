"""Making a recipe from another tool's file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.api.arguments import Where
from envbuild.api.base import WorkspaceBase, api_method

if TYPE_CHECKING:
    from envbuild.operations.import_file import Imported


class ImportMethods(WorkspaceBase):
    @api_method
    def import_file(
        self,
        file: Where,
        *,
        name: str | None = None,
        port_to: str | None = None,
        force: bool = False,
    ) -> Imported:
        from envbuild.operations.import_file import import_file

        context = self._context
        return import_file(
            context, context.files.path(file), name=name, port_to=port_to, force=force
        )
