"""Asking what the channels hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection

if TYPE_CHECKING:
    from envbuild.operations.matrix import Cell


class ChannelMethods(WorkspaceBase):
    @api_method
    def matrix(self, recipe: str, *, source: str | None = None, **variant: Option) -> list[Cell]:
        from envbuild.operations.matrix import matrix

        return matrix(self._context, recipe, Selection(**variant), source)
