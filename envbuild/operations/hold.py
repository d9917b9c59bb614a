"""`envbuild hold`."""

from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.errors import BadInput
from envbuild.install.permissions import Modes
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_prefix
from envbuild.publish.deployment import Deployment
from envbuild.publish.holds import holder, set_hold
from envbuild.publish.site import Site


class Held(NamedTuple):
    """`still_held` lists the held generations of the same variant, after the change."""

    prefix: str
    held: bool
    still_held: list[str]


def hold(context: Context, env: str | Path, selection: Selection, *, release: bool) -> Held:
    prefix = resolve_prefix(context, env, selection)
    deployment, path = Deployment(prefix.path.parent), prefix.path
    if path not in deployment.generations():
        raise BadInput(f"{path} is not a generation in a root, so `gc` never removes it")
    with Site(context.root, context.files.directory, context.reporter).holding([deployment]):
        held = [each for each in deployment.generations() if holder(each)]
        # A recipe's name stands for its current generation, which may be newer than the hold.
        if release and path == deployment.current and len(held) == 1:
            path = held[0]
        set_hold(path, Modes(prefix.stored_lock.stack.target.install), held=not release)
        return Held(str(path), not release, [str(p) for p in deployment.generations() if holder(p)])
