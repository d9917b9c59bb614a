"""Reports on a whole site: its vulnerabilities, and the pages for its users."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection

if TYPE_CHECKING:
    from envbuild.operations.audit import Audited
    from envbuild.operations.catalog import Catalog


class ReportMethods(WorkspaceBase):
    @api_method
    def audit(
        self, *locks: Where, advisories: Where, published: bool = False, **variant: Option
    ) -> Audited:
        from envbuild.operations.audit import audit
        from envbuild.operations.lock_references import resolve_locks

        context, selection = self._context, Selection(**variant)
        stored = [each for lock in locks for each in resolve_locks(context, lock, selection)]
        return audit(context, as_path(advisories), stored, selection, published=published)

    @api_method
    def catalog(self, *, output: Where, format: str = "html", title: str | None = None) -> Catalog:
        from envbuild.operations.catalog import catalog

        return catalog(self._root, self._reporter, as_path(output), format, title)
