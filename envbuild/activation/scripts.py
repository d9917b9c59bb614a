"""Writing the activation files of a lock and of an installed environment."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.activation.capture import RunProgram
from envbuild.activation.hooks import Hooks, WriteStamp, exposes_libcrypto, try_hooks
from envbuild.activation.libraries import list_libraries
from envbuild.activation.modulefiles import render_modulefiles
from envbuild.activation.oneapi import steps_at_create
from envbuild.activation.providers import StackAt, external_sources, recipe_steps, stack_steps
from envbuild.activation.render import (
    FOUND_PREFIX,
    RequiredDirectory,
    bash_command,
    installed_scripts,
    portable_scripts,
    template,
)
from envbuild.activation.steps import STACK, Reference, Step, capture_step, is_empty, literal
from envbuild.activation.stored import STEPS_FILE, steps_text
from envbuild.lock.stored import StoredLock
from envbuild.model.usage import Use, record_stem, usage_directory_of, writing_directory
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, write_file

# Holds for people's activations, and not for those of checks and builds.
IS_RECORDED = is_empty("_ENVBUILD_UNRECORDED")
# Python reads these files in the order of their names, and others may add to its path.
PTH_FILE = "zz-envbuild.pth"


def lock_scripts(stored: StoredLock) -> dict[str, str]:
    """Return the scripts for a prefix that any installer made from this lock, by file name."""
    steps = [
        Step("set", STACK.name, (FOUND_PREFIX,)),
        capture_step(bash_command("check_lock", (STACK,))),
        *stack_steps(StackAt(stored, (STACK,))),
    ]
    return portable_scripts(steps)


def write_activation(
    prefix: Prefix,
    reporter: Reporter,
    run: RunProgram | None = None,
    write_stamp: WriteStamp | None = None,
) -> None:
    """Write the scripts and modulefiles, and note in `prefix.record` what they rely on.

    `run` starts the bash in which packages' scripts are tried, since they may write to the prefix.
    `write_stamp` tells whether they did, more cheaply than a walk over all its files.
    """
    stored, record = prefix.stored_lock, prefix.record
    home = record.runtime_prefix
    is_here = home == str(prefix.path)
    stack = StackAt(stored, (home,), prefix.path, is_complete=is_here and not record.foreign)
    hooks, record.oneapi = Hooks([]), {}
    if stack.is_complete:
        from_oneapi, record.oneapi = steps_at_create(stored.stack, reporter)
        hooks = try_hooks(prefix.path, recipe_steps(stack), reporter, run, write_stamp)
        stack = stack._replace(oneapi=from_oneapi, hooks=hooks.steps)
    if exposes_libcrypto(hooks, prefix.path):
        reporter.warning(
            "a package's activate.d script puts the prefix's lib on LD_LIBRARY_PATH, where its "
            "libcrypto may break the host's ssh; run that as `env -u LD_LIBRARY_PATH ssh`"
        )
    steps = [Step("set", STACK.name, stack.home), *stack_steps(stack)]
    if is_here:
        usage = usage_directory_of(prefix.path, stored.stack, stored.variant)
        if writable := writing_directory(usage, prefix.path):
            steps.append(usage_record_step(writable, prefix.path))
    files = activation_files(steps, stored, home, observed=hooks.observed)
    write_recorded(prefix, files | list_libraries(prefix))
    if external_sources(stack, "PYTHONPATH"):
        _write_pth_file(prefix)
    paths = _existing_paths([*steps, *hooks.observed], stored)
    record.activation_paths = paths if stack.is_complete else {}


def _write_pth_file(prefix: Prefix) -> None:
    """Make the prefix's Python search the externals' part of PYTHONPATH last.

    With site-packages on PYTHONPATH instead, it would hide the standard library and the user's
    own entries, and reach the site's other Pythons.
    """
    finder = Path(__file__).with_name("locked_namespaces.py").read_text()
    text = template("site_packages.pth").replace("FINDER", repr(finder))
    for folder in prefix.path.glob("lib/py*/site-packages"):
        if not folder.parent.is_symlink():
            write_file(file := folder / PTH_FILE, text)
            prefix.record.post_link_changes[str(file.relative_to(prefix.path))] = hash_file(file)


def activation_files(
    steps: Sequence[Step],
    stored: StoredLock,
    home: str,
    *,
    needs: Sequence[RequiredDirectory] = (),
    observed: Sequence[Step] = (),
) -> dict[str, str]:
    """Return the files that take these steps for an environment at `home`, by their paths in it.

    Activation fails if `home` is not there, or a directory of `needs`.
    """
    return {
        **installed_scripts(steps, home, needs),
        **render_modulefiles(steps, stored.stack, str(stored.variant), home),
        STEPS_FILE: steps_text(steps, observed),
    }


def write_recorded(prefix: Prefix, files: Mapping[str, str]) -> None:
    """Write the activation files, and put their hashes in `prefix.record` for `verify`."""
    for path, text in files.items():
        write_file(prefix.path / path, os.fsencode(text))
    prefix.record.activation_files |= {path: hash_file(prefix.path / path) for path in files}


def usage_record_step(usage: str, home: Path) -> Step:
    """Return the step that notes each load of the environment `home` in the directory `usage`."""
    path = (record_stem(usage, home, Use.LOAD), Reference("USER"), "@")
    return Step("note", "", path, (IS_RECORDED,), "The usage record")


def _existing_paths(steps: list[Step], stored: StoredLock) -> dict[str, str]:
    """Return the paths that the steps name and that exist now, each with its variable.

    Externals are left out, since not every host sees them.
    """
    externals = set[str]()
    for external in stored.stack.target.externals:
        externals.update(external.bin_dirs, external.include_dirs)
    paths = {}
    for step in steps:
        path = literal(step.value) or ""
        if step.name and not step.when and path.startswith("/") and path not in externals:
            paths[path] = step.name
    return {path: name for path, name in paths.items() if os.path.exists(path)}
