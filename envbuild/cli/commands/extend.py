"""`envbuild extend`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import VARIANT

if TYPE_CHECKING:
    from envbuild.operations.extend import Extended


def _call(request: Request) -> Extended:
    return request.workspace.extend(**request.options)


def _show(result: Extended) -> None:
    import shlex

    print(f"{result.status.capitalize()} {result.prefix}, over {result.base}")
    for change in result.changes:
        print(f"  {change}")
    for path in result.editables:
        print(f"  editable: {path}")
    if result.kernel:
        print(f"  kernel: {result.kernel}")
    print(f"To use it: source {shlex.quote(result.activate)}")


COMMAND = Command(
    summary="add your own packages to a published environment",
    example="extend pytorch/2.1 ~/myproject/env --conda h5py --pip einops -e ~/myproject",
    arguments=[
        value("base", "BASE", "a prefix, or with --root a recipe or module", complete=recipe_names),
        value("layer", "DIR", "the layer; BASE may be left out once it exists", nargs="?"),
        value("--conda", "SPEC", "add a conda package", action="append"),
        value("--pip", "LINE", "add a line of a requirements.txt", action="append"),
        value("-e --editable", "PATH", "use a Python project where it lies", action="append"),
        value("--remove", "NAME", "take out a package that you added", action="append"),
        value("--kernel", "NAME", "write a Jupyter kernel for the layer"),
        value("--from", "LAYER", "install another layer's lock", dest="from_layer"),
        switch("--rebase", "move to the base's current generation, or to BASE"),
        switch("--no-verify", "skip the checks", action="store_false", dest="verify"),
        *VARIANT,
    ],
    call=_call,
    view=_show,
    rank=45,
)
