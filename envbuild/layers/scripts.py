"""A layer's activation: all of its base's steps, and then its own."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from envbuild.activation.hooks import try_hooks
from envbuild.activation.libraries import list_libraries
from envbuild.activation.providers import stub_steps
from envbuild.activation.render import ENGINE_FILE, LIBRARY_FILE, RequiredDirectory, bash_command
from envbuild.activation.scripts import (
    IS_RECORDED,
    activation_files,
    usage_record_step,
    write_recorded,
)
from envbuild.activation.steps import (
    OUTSIDE_CONDA,
    STACK,
    Step,
    capture_step,
    coming_from,
    literal,
    replaces,
    value_of,
)
from envbuild.activation.stored import observed_steps, read_steps
from envbuild.activation.values import variable_steps
from envbuild.install.sharing.guard import ScriptGuard
from envbuild.layers.base import LayerBase
from envbuild.layers.links import is_merged
from envbuild.model.usage import LAYER_USAGE
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import description_file
from envbuild.report import Reporter

_NOTICES = f"{STATE_DIRECTORY}/notices.bash"
# R keeps to the library of the prefix that it was installed in.
R_LIBRARY = "lib/R/library"


def rebase_command(layer: Path) -> str:
    """Return the command that moves a layer to its stack's current generation."""
    return f"envbuild extend {shlex.quote(str(layer))} --rebase"


def write_activation(
    prefix: Prefix, base: LayerBase, reporter: Reporter, guard: ScriptGuard
) -> None:
    """Write a layer's scripts, and note their hashes in `prefix.record`."""
    recipe = variable_steps(base.stored.stack.activation.env, (str(base.path),))
    hooks = try_hooks(prefix.path, recipe, reporter, guard.run, guard.count_writes)
    settled = {step.name for step in recipe}
    own_hooks = [step for step in hooks.steps if not (step.name in settled and replaces(step))]
    # What earlier releases observed of hooks does not tell a default from a fixed value.
    of_base = read_steps(base.prefix, as_observed=(base.path / ENGINE_FILE).exists())
    in_layer = _moved_to_layer(of_base, base.path, prefix.path)
    stubs = stub_steps(prefix.path, (str(prefix.path),))
    steps = [
        *_inherited(base),
        *coming_from("the layer", [*_identity(prefix), *in_layer, *stubs]),
        *coming_from("the layer's hooks", own_hooks),
        usage_record_step(str(prefix.path.parent / LAYER_USAGE), prefix.path),
        *coming_from("news of the base", _notices(prefix, base)),
    ]
    message = (
        f"the base of this layer, {base.path}, is gone or is not mounted; "
        f"to move the layer to today's, run: {rebase_command(prefix.path.parent)}"
    )
    files = activation_files(
        steps,
        prefix.stored_lock,
        str(prefix.path),
        needs=[RequiredDirectory(str(base.prefix.state), message)],
        observed=[*observed_steps(base.prefix), *hooks.observed],
    )
    files[_NOTICES] = (Path(__file__).parent / "shell/notices.bash").read_text()
    write_recorded(prefix, files)
    write_library_list(prefix, base)


def write_library_list(prefix: Prefix, base: LayerBase) -> None:
    """List the libraries of a layer and its base, for the base's steps to put first or check."""
    write_recorded(prefix, list_libraries(prefix, base.prefix))


def _inherited(base: LayerBase) -> Iterator[Step]:
    """Yield the base's steps. Their commands run in its own capture.bash, of whatever release."""
    library = base.path / LIBRARY_FILE
    load = f"{bash_command('.', str(library))}; " if library.exists() else ""
    for step in read_steps(base.prefix):
        yield step._replace(value=value_of(load, *step.value)) if step.action == "capture" else step


def _identity(prefix: Prefix) -> Iterator[Step]:
    """Yield the steps that make the layer the active environment."""
    home = (str(prefix.path),)
    yield Step("set", STACK.name, home)
    yield Step("set", "ENVBUILD_PREFIX", home)
    yield Step("set", "CONDA_PREFIX", home, (OUTSIDE_CONDA,))
    if (prefix.path / "pyvenv.cfg").exists():
        yield Step("set", "VIRTUAL_ENV", home)
    if (prefix.path / R_LIBRARY).is_dir():
        yield Step("prepend", "R_LIBS", (f"{prefix.path}/{R_LIBRARY}",))


def _moved_to_layer(inherited: list[Step], base: Path, layer: Path) -> Iterator[Step]:
    """Yield steps that put the layer's directory before each of the base's on a search path.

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
    """Tell whether the layer's directory holds links to the base's files beside its own."""
    return "/" in path and _is_own_directory(own) and is_merged(path)


def _is_own_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _notices(prefix: Prefix, base: LayerBase) -> list[Step]:
    """Return the step that tells the user when the base has moved on, or is retired."""
    published = Deployment(base.path.parent)
    if base.path.name not in published.history():
        return []
    places = (base.path, published.link, description_file(published, Slot.CURRENT))
    words = [*map(str, places), published.name, rebase_command(prefix.path.parent)]
    load = bash_command(".", f"{prefix.path}/{_NOTICES}")
    step = capture_step(f"{load}; {bash_command('layer_notices', *words)}")
    return [step._replace(when=(IS_RECORDED,))]
