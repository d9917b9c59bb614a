"""Reading `targets.yaml`."""

from pathlib import Path
from typing import NamedTuple

from envbuild.errors import suggest
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.keys import Origin, key_names, read_keys
from envbuild.model.target import Target, refuse_foreign_cpu
from envbuild.util import nodes
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node


class Targets(NamedTuple):
    """`own` are those that the workspace adds or changes. A copy of a bundled one is not."""

    by_name: dict[str, Target]
    default: Target | None
    own: list[Target]


def read_targets(paths: list[Path]) -> Targets:
    """Read the bundled file and then the workspace's, whose entries replace those of their name."""
    targets: dict[str, Target] = {}
    bundled: dict[str, Target] = {}
    default = None
    for path in paths:
        top = nodes.load(path).document(["targets", "default"])
        origin = Origin(path.parent, path.parent)
        for name, node in top["targets"].mapping().items() if "targets" in top else ():
            targets[name] = _target(safe_name(name, "target", node.place), node, origin)
        default = top.get("default", default)
        if path == paths[0]:
            bundled = dict(targets)
    own = [target for name, target in targets.items() if target != bundled.get(name)]
    if default is None:
        return Targets(targets, None, own)
    if (name := default.text().strip()) not in targets:
        raise default.error(f"unknown target '{name}'", suggest(name, targets))
    return Targets(targets, targets[name], own)


def _target(name: str, node: Node, origin: Origin) -> Target:
    stated = node.fields(["arch", *key_names(Target)])
    if "arch" not in stated:
        raise node.error("the target has no 'arch'", "`envbuild probe` on a node prints its entry")
    arch = parse_arch(stated["arch"].text(), stated["arch"].place)
    if "cpu" in stated:
        refuse_foreign_cpu(stated["cpu"], arch)
    return Target(name=name, arch=arch, **read_keys(Target, stated, origin))
