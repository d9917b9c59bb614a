"""The activation files of a lock and of an installed environment."""

import os
from collections.abc import Sequence
from pathlib import Path

from envbuild.activation import oneapi
from envbuild.activation.capture import Run
from envbuild.activation.hooks import (
    Hooks,
    Stamp,
    exposes_libcrypto,
    hooks_at_activation,
    hooks_at_create,
)
from envbuild.activation.model import STACK, Reference, Step, capture_step, is_empty, literal
from envbuild.activation.modulefiles import need_of, render_modulefiles
from envbuild.activation.render.program import (
    FOUND_PREFIX,
    FOUND_SCRIPT,
    Need,
    Program,
    bash_command,
)
from envbuild.activation.render.shells import render_scripts
from envbuild.activation.stored import STEPS_FILE, steps_text
from envbuild.activation.subject import Provider, Subject
from envbuild.activation.templates import bash_library
from envbuild.activation.values import replaces, variable_steps
from envbuild.lock.stored import StoredLock
from envbuild.model.usage import Use, record_stem, usage_directory_of, writing_directory
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.discovery import declarations
from envbuild.util.files import hash_file, write_file

_LIBRARY = f"{STATE_DIRECTORY}/capture.bash"


def lock_scripts(stored: StoredLock) -> dict[str, str]:
    """Scripts for a prefix that any installer made from this lock, by file name."""
    subject = Subject(stored, (STACK,), oneapi=oneapi.steps_at_activation(stored.stack))
    recipe = variable_steps(stored.stack.activation.env, subject.home)
    subject = subject._replace(hooks=hooks_at_activation(subject, recipe).steps)
    steps = [
        Step("set", STACK.name, (FOUND_PREFIX,)),
        Step("set", "_ENVBUILD_SCRIPT", (FOUND_SCRIPT,)),
        capture_step(bash_command("check_lock", (STACK,), (Reference("_ENVBUILD_SCRIPT"),))),
        *_stack_steps(subject, recipe),
    ]
    return render_scripts(Program(steps, bash_library()))


def write_activation(
    prefix: Prefix, reporter: Reporter, run: Run | None = None, stamp: Stamp | None = None
) -> None:
    """Write the scripts and modulefiles, and note in `prefix.record` what they rely on.

    `run` starts the bash in which packages' scripts are tried, since they may write to the prefix.
    `stamp` tells whether they did, more cheaply than a walk over all its files.
    """
    stored, record = prefix.stored_lock, prefix.record
    home = record.runtime_prefix
    is_here = home == str(prefix.path)
    subject = Subject(stored, (home,), prefix.path, is_complete=is_here and not record.foreign)
    recipe = variable_steps(stored.stack.activation.env, subject.home)
    if subject.is_complete:
        from_oneapi, record.oneapi = oneapi.steps_at_create(stored.stack, reporter)
        hooks = _hooks_at_create(prefix, recipe, reporter, run, stamp)
    else:
        from_oneapi, record.oneapi = oneapi.steps_at_activation(stored.stack), {}
        hooks = hooks_at_activation(subject, recipe)
    steps = [
        Step("set", STACK.name, subject.home),
        *_stack_steps(subject._replace(oneapi=from_oneapi, hooks=hooks.steps), recipe),
        *(_usage_record(stored, prefix.path) if is_here else ()),
    ]
    files = activation_files(steps, stored, home, observed=hooks.observed)
    files |= {f"{STATE_DIRECTORY}/hooks/{name}": text for name, text in hooks.stand_ins}
    for path, text in files.items():
        write_file(prefix.path / path, os.fsencode(text))
    record.activation_files = {path: hash_file(prefix.path / path) for path in files}
    paths = _existing_paths([*steps, *hooks.observed], stored)
    record.activation_paths = paths if subject.is_complete else {}


def activation_files(
    steps: Sequence[Step],
    stored: StoredLock,
    home: str,
    *,
    needs: Sequence[Need] = (),
    observed: Sequence[Step] = (),
) -> dict[str, str]:
    """The files that take these steps for an environment at `home`, by their paths in it.

    The scripts fail if `home` is not there, or a directory of `needs`.
    """
    library = bash_command(".", f"{home}/{_LIBRARY}") + "; "
    program = Program(list(steps), library, (need_of(home), *needs))
    modulefiles = render_modulefiles(program, stored.stack, stored.variant, home)
    return {
        **render_scripts(program),
        **{f"{STATE_DIRECTORY}/{name}": text for name, text in modulefiles.items()},
        _LIBRARY: bash_library(),
        STEPS_FILE: steps_text(steps, observed),
    }


def _stack_steps(subject: Subject, recipe: list[Step]) -> list[Step]:
    """A recipe's `${X:-value}` yields to the user, so nothing else may set X before it."""
    providers: list[Provider] = declarations("envbuild.activation.providers", "PROVIDER")
    providers.sort(key=lambda provider: provider.order)
    defaults = {step.name for step in recipe if step.action == "default"}
    provided = [step for provider in providers for step in provider.steps(subject)]
    return [step for step in provided if not (step.name in defaults and replaces(step))] + recipe


def _hooks_at_create(
    prefix: Prefix, recipe: list[Step], reporter: Reporter, run: Run | None, stamp: Stamp | None
) -> Hooks:
    hooks = hooks_at_create(prefix.path, recipe, reporter, run, stamp)
    if exposes_libcrypto(hooks, prefix.path):
        reporter.warning(
            "a package's activate.d script puts the prefix's lib on LD_LIBRARY_PATH, where its "
            "libcrypto may break the host's ssh; run that as `env -u LD_LIBRARY_PATH ssh`"
        )
    return hooks


def _usage_record(stored: StoredLock, home: Path) -> list[Step]:
    usage = writing_directory(usage_directory_of(home, stored.stack, stored.variant), home)
    if usage is None:
        return []
    path = (record_stem(usage, home, Use.LOAD), Reference("USER"), "@")
    return [Step("note", "", path, (is_empty("_ENVBUILD_UNRECORDED"),))]


def _existing_paths(steps: list[Step], stored: StoredLock) -> dict[str, str]:
    """Externals are left out, since not every host sees them."""
    externals = {
        path for e in stored.stack.target.externals for path in e.bin_dirs + e.include_dirs
    }
    texts = [(literal(step.value) or "", step.name) for step in steps if not step.when]
    return {
        text: name
        for text, name in texts
        if text.startswith("/") and os.path.exists(text) and text not in externals and name
    }
