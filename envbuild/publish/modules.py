"""The modulefile tree. Its entries are links through `current`, so one swap publishes them too."""

import os
import re
from pathlib import Path

from envbuild.install.permissions import Modes
from envbuild.prefix import STATE_DIRECTORY
from envbuild.publish.deployment import Deployment
from envbuild.util.files import write_file, write_symlink

MODULE_TREE = "modulefiles"
_CHOICES = r"(-py[\d.]+)?-(cpu|cuda[\d.]+)"


def link_modules(
    root: Path, deployment: Deployment, modes: Modes, *, as_default: bool, yields: bool
) -> None:
    """A default that `yields` does not replace that of another target."""
    recipe, variant = deployment.path.parent.name, deployment.path.name
    tree = root / MODULE_TREE
    for system, suffix, source in (("lmod", ".lua", "module.lua"), ("tcl", "", "module.tcl")):
        link = tree / system / recipe / f"{variant}{suffix}"
        target = f"../../../{recipe}/{variant}/current/{STATE_DIRECTORY}/{source}"
        if not link.is_symlink() or os.readlink(link) != target:
            modes.make_directories(link.parent)
            write_symlink(link, target)
    if as_default:
        from envbuild.activation.modulefiles import default_markers

        target = re.sub(f"{_CHOICES}$", "", variant)
        same_target = rf'[/" {{]{re.escape(target)}{_CHOICES}["}}\n]'
        for name, text in default_markers(recipe, variant).items():
            marker = tree / name
            old = marker.read_text() if marker.exists() else None
            if old != text and (old is None or not yields or re.search(same_target, old)):
                write_file(marker, text)
                modes.share(marker)
