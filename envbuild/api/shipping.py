"""Taking a lock elsewhere: mirrors, other formats and images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_path, as_tuple, optional_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Purpose, Selection

if TYPE_CHECKING:
    from envbuild.operations.export import Exported
    from envbuild.operations.image import Imaged
    from envbuild.operations.mirror import Mirrored


class ShippingMethods(WorkspaceBase):
    @api_method
    def mirror(
        self, *locks: Where, output: Where, prune: bool = False, **variant: Option
    ) -> Mirrored:
        from envbuild.operations.mirror import mirror

        stored = [self._lock(lock, variant, Purpose.SHIP) for lock in locks]
        return mirror(self._context.fetcher, stored, as_path(output), prune=prune)

    @api_method
    def export(
        self, lock: Where, *, format: str, output: Where | None = None, **variant: Option
    ) -> Exported:
        from envbuild.operations.export import export
        from envbuild.operations.sif_references import find_sif

        context = self._context
        source = find_sif(context, lock, Selection(**variant)) or self._lock(
            lock, variant, Purpose.SHIP
        )
        return export(context, source, format, optional_path(output))

    @api_method
    def image(
        self,
        lock: Where,
        *,
        format: str,
        output: Where,
        base: str | None = None,
        runtime_prefix: str | None = None,
        build: bool = False,
        tag: str | None = None,
        finish: bool = False,
        layers: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        **variant: Option,
    ) -> Imaged:
        from envbuild.operations.image import image

        return image(
            self._context,
            self._lock(lock, variant, Purpose.IMAGE),
            format=format,
            output=as_path(output),
            base=base,
            runtime_prefix=runtime_prefix,
            build=build,
            tag=tag,
            finish=finish,
            layers=layers,
            verify=verify,
            pyc=pyc,
            accept_license=as_tuple(accept_license),
        )
