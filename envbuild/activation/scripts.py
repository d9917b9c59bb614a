"""The activation files of a lock and of an installed environment."""

import os
from pathlib import Path

from envbuild.activation import oneapi
from envbuild.activation.capture import capture
from envbuild.activation.model import PREFIX, Step, Value, expand, in_prefix, literal, value_of
from envbuild.activation.modulefiles import render_modulefiles
from envbuild.activation.providers import recipe_steps, stack_steps
from envbuild.activation.shells import FOUND_PREFIX, Program, render_scripts, sh_word
from envbuild.activation.templates import template
from envbuild.lock.stored import StoredLock
from envbuild.model.variables import is_settable
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, read_cached_json, write_file

_HOOKS = "etc/conda/activate.d"
_RUN_HOOKS = Step("capture", "", ('capture_hooks "$CONDA_PREFIX"',), where=(in_prefix(_HOOKS),))
_LIBRARY = "capture.bash"


def lock_scripts(stored: StoredLock) -> dict[str, str]:
    """Scripts for a prefix that any installer made from this lock, by file name."""
    steps = [
        Step("set", PREFIX.name, (FOUND_PREFIX,)),
        *stack_steps(stored, oneapi=oneapi.steps_at_activation(stored.stack), hooks=[_RUN_HOOKS]),
        *recipe_steps(stored),
    ]
    return render_scripts(Program(steps, template(_LIBRARY)))


def write_activation(prefix: Prefix, reporter: Reporter) -> None:
    """Write the scripts and modulefiles, and note in `prefix.record` what they rely on."""
    stored, record = prefix.stored_lock, prefix.record
    home = record.runtime_prefix
    has_hooks = any((prefix.path / _HOOKS).glob("*.sh"))
    is_for_elsewhere = record.foreign or home != str(prefix.path)
    if is_for_elsewhere:
        from_oneapi, record.oneapi = oneapi.steps_at_activation(stored.stack), {}
        hooks = [_RUN_HOOKS] if has_hooks else []
    else:
        from_oneapi, record.oneapi = oneapi.steps_at_create(stored.stack, reporter)
        command = f"capture_hooks {sh_word((home,))}"
        hooks = capture(command, "the packages' activate.d scripts", reporter) if has_hooks else []
    on_library_path = [step.value for step in hooks if step.name == "LD_LIBRARY_PATH"]
    if (f"{home}/lib",) in on_library_path and any(prefix.path.glob("lib/libcrypto.so*")):
        reporter.warning(
            "a package's activate.d script puts the prefix's lib on LD_LIBRARY_PATH, where its "
            "libcrypto may break the host's ssh; run that as `env -u LD_LIBRARY_PATH ssh`"
        )
    provided = stack_steps(stored, oneapi=from_oneapi, hooks=_declared(prefix.path) + hooks)
    steps = [
        *(Step("set", name, (home,)) for name in (PREFIX.name, "ENVBUILD_PREFIX")),
        *dict.fromkeys(_settled(provided, prefix.path, home)),
        *recipe_steps(stored),
    ]
    program = Program(steps, f". {sh_word((f'{home}/{STATE_DIRECTORY}/{_LIBRARY}',))}; ")
    in_state = render_modulefiles(program, stored, home)
    if program.captures:
        in_state[_LIBRARY] = template(_LIBRARY)
    files = render_scripts(program) | {f"{STATE_DIRECTORY}/{n}": t for n, t in in_state.items()}
    for path, text in files.items():
        write_file(prefix.path / path, text)
    record.activation_files = {path: hash_file(prefix.path / path) for path in files}
    record.activation_paths = {} if is_for_elsewhere else _existing_paths(steps)


def _declared(path: Path) -> list[Step]:
    """The variables that packages state as data, in conda's env_vars.d."""
    return [
        Step("default" if name.endswith("_NUM_THREADS") else "set", name, value_of(str(text)))
        for file in sorted(path.glob("etc/conda/env_vars.d/*.json"))
        for name, text in read_cached_json(file).items()
        if is_settable(name)
    ]


def _settled(steps: list[Step], path: Path, home: str) -> list[Step]:
    """Name the prefix outright, and decide now each condition on what it holds."""

    def named(value: Value) -> Value:
        return value_of(*(home if part == PREFIX else part for part in value))

    settled = []
    for step in steps:
        if step.where and all(place[0] == PREFIX for place in step.where):
            if not any(os.path.lexists(expand(p, lambda _: str(path))) for p in step.where):
                continue
            step = step._replace(where=())
        settled.append(step._replace(value=named(step.value)))
    return settled


def _existing_paths(steps: list[Step]) -> dict[str, str]:
    texts = [(literal(step.value) or "", step.name) for step in steps]
    return {text: name for text, name in texts if text.startswith("/") and os.path.exists(text)}
