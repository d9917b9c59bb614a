"""Packages' hooks: the variables of conda's env_vars.d, and the scripts of its activate.d.

The scripts run at each activation, in one child bash. `create` tries them first, so that what they
write into the prefix is part of the install, and notes what they set.
"""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.capture import RunProgram, capture, for_any_user
from envbuild.activation.render import bash_command, sh_export, sh_if
from envbuild.activation.steps import (
    Action,
    Step,
    Value,
    capture_step,
    coming_from,
    is_empty,
    literal,
    only_when,
    replaces,
    value_of,
)
from envbuild.model.variables import is_settable
from envbuild.report import Reporter
from envbuild.util.files import read_cached_json, stamp, walk

# Returns something that differs once a script has written into the prefix.
WriteStamp = Callable[[], object]
HOOK_SCRIPTS = "etc/conda/activate.d"
HOOK_VARIABLES = "etc/conda/env_vars.d"
_WHAT = "the packages' activate.d scripts"


class Hooks(NamedTuple):
    """The steps for a prefix's hooks, and what its scripts were seen to set at create time."""

    steps: list[Step]
    observed: Sequence[Step] = ()


def try_hooks(
    path: Path,
    recipe: list[Step],
    reporter: Reporter,
    run: RunProgram | None = None,
    write_stamp: WriteStamp | None = None,
) -> Hooks:
    """Run the scripts of a new prefix, and return the steps that will run them at activation."""
    declared = declared_variables(path)
    scripts = [file for file in path.glob(f"{HOOK_SCRIPTS}/*.sh") if file.is_file()]
    if not scripts:
        return Hooks(declared)

    def command(function: str) -> str:
        return _preview(declared + recipe) + bash_command(function, str(path))

    write_stamp = write_stamp or partial(_stamp_of_files, path)
    before = write_stamp()
    observed = capture(command("run_hooks"), _WHAT, reporter, run)
    writers = []
    if write_stamp() != before:
        printed = capture(command("find_writers"), _WHAT, reporter, run)
        writers = [literal(step.value) or "" for step in printed if step.name == "_eb_writer"]
    text = "\n".join(os.fsdecode(file.read_bytes()) for file in scripts)
    inputs = re.findall(r"\$\{?([A-Z]\w*)", text, re.A)
    observed = for_any_user(observed, command("run_hooks_read_only"), run, inputs)
    settled = _settled_names(recipe)
    return Hooks(
        [*declared, run_hooks_step((str(path),), recipe, writers)],
        [step for step in observed if step.name not in settled],
    )


def _stamp_of_files(path: Path) -> str:
    files = (entry for relative, entry in walk(path) if "__pycache__" not in relative)
    return stamp(entry.stat(follow_symlinks=False) for entry in files)


def run_hooks_step(home: Value, recipe: list[Step], writers: Sequence[str] = ()) -> Step:
    """Return the step that runs the scripts. `writers` run only where the prefix is read-only."""
    arguments = [" ".join(_settled_names(recipe)), "/".join(writers)]
    while arguments and not arguments[-1]:
        arguments.pop()
    return capture_step(_preview(recipe) + bash_command("capture_hooks", home, *arguments))


def hooks_in_mount(step: Step, home: str, observed: Sequence[Step]) -> list[Step]:
    """Return the steps that take a `run_hooks_step` inside a squashfs generation's mount.

    A host that cannot mount it, such as a login node, takes the `observed` steps instead.
    """
    mounted = capture_step(bash_command("in_mount", home, step.value))
    return coming_from(step.origin, [mounted, *only_when(is_empty("_ENVBUILD_MOUNTED"), observed)])


def runs_hooks(step: Step) -> bool:
    """Tell whether a step, of this release or an earlier one, runs packages' scripts."""
    return step.action == "capture" and "capture_hooks " in (literal(step.value) or "")


def _preview(steps: list[Step]) -> str:
    """Return bash text that shows the scripts the recipe's values, whose own steps come later."""
    shown = [step for step in steps if replaces(step) or step.action in ("prepend", "append")]
    calls = [sh_if(step.when, sh_export(step)) for step in shown]
    return f"recipe_variables() {{ {'; '.join(calls)}; }}; " if calls else ""


def _settled_names(recipe: list[Step]) -> list[str]:
    """Return the variables on which the recipe has the last word."""
    return list(dict.fromkeys(step.name for step in recipe if replaces(step)))


def declared_variables(path: Path) -> list[Step]:
    """Return the steps for the variables that a prefix's packages declare."""
    steps = []
    for file in sorted(path.glob(f"{HOOK_VARIABLES}/*.json")):
        for name, text in read_cached_json(file).items():
            if is_settable(name):
                action: Action = "default" if name.endswith("_NUM_THREADS") else "set"
                steps.append(Step(action, name, value_of(str(text))))
    return steps


def read_variables_step(home: Value, recipe: list[Step]) -> Step:
    """Return the step that reads the declared variables at activation."""
    return capture_step(bash_command("declared_variables", home, " ".join(_settled_names(recipe))))


def exposes_libcrypto(hooks: Hooks, path: Path) -> bool:
    """Tell whether the hooks put a libcrypto of the prefix's on the library path."""
    steps = [*hooks.steps, *hooks.observed]
    lists = [literal(step.value) or "" for step in steps if step.name == "LD_LIBRARY_PATH"]
    return f"{path}/lib" in ":".join(lists).split(":") and any(path.glob("lib/libcrypto.so*"))
