"""`envbuild rollback`."""

from typing import NamedTuple

from envbuild.config.site import Site
from envbuild.errors import Unsatisfiable
from envbuild.install.generations import Home
from envbuild.install.permissions import Modes
from envbuild.install.seal import Seal
from envbuild.prefix import Prefix


class RolledBack(NamedTuple):
    prefix: str
    replaced: str


def rollback(site: Site, home: Home) -> RolledBack:
    with home.claimed(site.reporter):
        current, history = home.current, home.history()
        published = [path for path in home.generations() if path.name in history]
        for path in reversed(
            published[: published.index(current)] if current in published else published
        ):
            prefix = Prefix(path)
            if Seal(prefix).is_whole():
                home.publish(path, Modes(prefix.stored_lock.stack.target.install), is_rollback=True)
                return RolledBack(str(path), str(current))
            site.reporter.warning(f"passing over {path.name}, which is damaged")
    raise Unsatisfiable(f"{home.path} has no earlier generation to go back to")
