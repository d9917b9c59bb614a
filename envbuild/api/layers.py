"""A user's own packages over a published environment."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_path, as_tuple, optional_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option
from envbuild.errors import Place

if TYPE_CHECKING:
    from envbuild.operations.extend import Extended


class LayerMethods(WorkspaceBase):
    @api_method
    def extend(
        self,
        base: Where,
        layer: Where | None = None,
        *,
        conda: Sequence[str] = (),
        pip: Sequence[str] = (),
        editable: Sequence[Where] = (),
        remove: Sequence[str] = (),
        kernel: str | None = None,
        from_layer: Where | None = None,
        rebase: bool = False,
        verify: bool = True,
        **variant: Option,
    ) -> Extended:
        """With one path, that is the layer, and it keeps its base."""
        from envbuild.layers.wishes import Editable, split_extras
        from envbuild.model.specs import tidy_spec
        from envbuild.operations.extend import extend
        from envbuild.operations.extend_plan import ExtendOptions

        projects = (split_extras(str(each)) for each in as_tuple(editable))
        is_name = layer is not None and isinstance(base, str) and not as_path(base).exists()
        options = ExtendOptions(
            base=None if layer is None else self._prefix(base, variant),
            base_name=str(base) if is_name else None,
            conda=tuple(tidy_spec(spec, Place("--conda")) for spec in as_tuple(conda)),
            pip=_pip_lines(as_tuple(pip)),
            editables=tuple(Editable(str(as_path(path)), extras) for path, extras in projects),
            remove=as_tuple(remove),
            kernel=kernel,
            source=optional_path(from_layer),
            rebase=rebase,
            verify=verify,
        )
        return extend(self._context, as_path(base if layer is None else layer), options)


def _pip_lines(given: Sequence[str]) -> tuple[str, ...]:
    """A layer has no workspace, so every path in them becomes absolute."""
    from envbuild.model.requirements import Line, flatten

    here, nowhere = as_path("."), Path("/dev/null/workspace")
    lines = (flatten(Line(text, Place("--pip")), here, nowhere) for text in given)
    return tuple(line.text for flat in lines for line in flat)
