"""A layer's activation: all of its base's steps, and then its own."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from envbuild.activation.hooks import hooks_at_create
from envbuild.activation.model import (
    OUTSIDE_CONDA,
    STACK,
    Reference,
    Step,
    capture_step,
    is_empty,
    literal,
    only_when,
)
from envbuild.activation.render.program import Need, bash_command
from envbuild.activation.scripts import activation_files
from envbuild.activation.stored import read_steps
from envbuild.activation.values import replaces
from envbuild.install.sharing.guard import ScriptGuard
from envbuild.layers.base import LayerBase
from envbuild.layers.links import is_merged
from envbuild.model.usage import LAYER_USAGE, Use, record_stem
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import description_file
from envbuild.report import Reporter
from envbuild.util.files import hash_file, write_file

_NOTICES = f"{STATE_DIRECTORY}/notices.bash"
# R keeps to the library of the prefix that it was installed in.
R_LIBRARY = "lib/R/library"


def rebase_command(layer: Path) -> str:
    return f"envbuild extend {shlex.quote(str(layer))} --rebase"


def write_activation(
    prefix: Prefix, base: LayerBase, reporter: Reporter, guard: ScriptGuard
) -> None:
    home, inherited = str(prefix.path), read_steps(base.prefix)
    hooks = hooks_at_create(prefix.path, [], reporter, guard.run, guard.count_writes)
    settled = {name for name, _ in base.stored.stack.activation.env}
    steps = [
        *inherited,
        *_identity(prefix),
        *_beside(inherited, base.path, prefix.path),
        *(step for step in hooks.steps if not (step.name in settled and replaces(step))),
        *only_when(is_empty("_ENVBUILD_UNRECORDED"), _for_people(prefix, base)),
    ]
    message = (
        f"the base of this layer, {base.path}, is gone or is not mounted; "
        f"to move the layer to today's, run: {rebase_command(prefix.path.parent)}"
    )
    needs = [Need(str(base.prefix.state), message)]
    files = activation_files(steps, prefix.stored_lock, home, needs=needs)
    files |= {f"{STATE_DIRECTORY}/hooks/{name}": text for name, text in hooks.stand_ins}
    files[_NOTICES] = (Path(__file__).parent / "shell/notices.bash").read_text()
    for path, text in files.items():
        write_file(prefix.path / path, os.fsencode(text))
    prefix.record.activation_files = {path: hash_file(prefix.path / path) for path in files}


def _identity(prefix: Prefix) -> Iterator[Step]:
    home = (str(prefix.path),)
    yield Step("set", STACK.name, home)
    yield Step("set", "ENVBUILD_PREFIX", home)
    yield Step("set", "CONDA_PREFIX", home, (OUTSIDE_CONDA,))
    if (prefix.path / "pyvenv.cfg").exists():
        yield Step("set", "VIRTUAL_ENV", home)
    if (prefix.path / R_LIBRARY).is_dir():
        yield Step("prepend", "R_LIBS", (f"{prefix.path}/{R_LIBRARY}",))


def _beside(inherited: list[Step], base: Path, layer: Path) -> Iterator[Step]:
    """Each search path that leads into the base leads to the same place in the layer first.

    A variable for one directory, such as PROJ_DATA, moves if the layer adds to that directory.
    """
    last = {step.name: step for step in inherited}
    for step in inherited:
        entry = literal(step.value) or ""
        if not entry.startswith(f"{base}/"):
            continue
        path = entry.removeprefix(f"{base}/")
        own = f"{layer}/{path}"
        if step.action in ("prepend", "append") and (path == "bin" or _is_own_directory(own)):
            yield step._replace(action="prepend", value=(own,))
        elif step.action == "set" and step is last[step.name] and _shows_both(own, path):
            yield step._replace(value=(own,))


def _shows_both(own: str, path: str) -> bool:
    return "/" in path and _is_own_directory(own) and is_merged(path)


def _is_own_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _for_people(prefix: Prefix, base: LayerBase) -> Iterator[Step]:
    layer, published = prefix.path.parent, Deployment(base.path.parent)
    stem = record_stem(str(layer / LAYER_USAGE), prefix.path, Use.LOAD)
    yield Step("note", "", (stem, Reference("USER"), "@"))
    if base.path.name in published.history():
        places = (base.path, published.link, description_file(published, Slot.CURRENT))
        words = [*map(str, places), published.name, rebase_command(layer)]
        load = bash_command(".", f"{prefix.path}/{_NOTICES}")
        yield capture_step(f"{load}; {bash_command('layer_notices', *words)}")
