"""Asking what the channels hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envbuild.api.arguments import as_tuple
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection

if TYPE_CHECKING:
    from envbuild.operations.matrix import Cell
    from envbuild.operations.releases import Release
    from envbuild.operations.search import FoundPackage


class ChannelMethods(WorkspaceBase):
    @api_method
    def matrix(self, recipe: str, *, source: str | None = None, **variant: Option) -> list[Cell]:
        from envbuild.operations.matrix import matrix

        return matrix(self._context, recipe, Selection(**variant), source)

    @api_method
    def releases(
        self, release: str | None = None, *, arch: Option = None, source: str | None = None
    ) -> list[Release]:
        from envbuild.operations.releases import releases

        return releases(self._context, release, Selection(arch).values("arch"), source)

    @api_method
    def search(
        self,
        spec: str,
        *,
        recipe: str | None = None,
        channel: Sequence[str] = (),
        arch: Option = None,
        target: Option = None,
    ) -> list[FoundPackage]:
        from envbuild.operations.search import search

        return search(self._context, spec, recipe, as_tuple(channel), Selection(arch, target))
