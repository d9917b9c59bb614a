"""Packages' hooks: the variables of conda's env_vars.d, and the scripts of its activate.d."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.capture import Run, capture
from envbuild.activation.hook_filters import answered, is_answer, recording
from envbuild.activation.hook_reader import MustRun, only_configures, read_hook, without_commands
from envbuild.activation.model import (
    Step,
    Value,
    capture_step,
    literal,
    names_in,
    value_of,
    without_fallbacks,
)
from envbuild.activation.render.program import bash_command
from envbuild.activation.subject import Subject
from envbuild.activation.values import replaces
from envbuild.model.variables import is_settable
from envbuild.report import Reporter
from envbuild.util.files import read_cached_json, walk
from envbuild.util.files import stamp as stamp_of

# Returns something that differs once a script has written into the prefix.
Stamp = Callable[[], object]
_SCRIPTS = "etc/conda/activate.d"
_WHAT = "the packages' activate.d scripts"


class Hooks(NamedTuple):
    """If the scripts run at activation, `observed` is what they did in an empty environment.

    `stand_ins` run in place of the scripts of those names.
    """

    steps: list[Step]
    observed: Sequence[Step] = ()
    stand_ins: Sequence[tuple[str, str]] = ()


def hooks_at_activation(subject: Subject, recipe: list[Step]) -> Hooks:
    """For a prefix that this host cannot run, or has never seen."""
    scripts = subject.if_it_has([_SCRIPTS], [_run_at_activation(subject.home, recipe)])
    if subject.path:
        return Hooks(_declared(subject.path) + scripts)
    read = capture_step(bash_command("declared_variables", subject.home, _settled_names(recipe)))
    return Hooks(subject.if_it_has(["etc/conda/env_vars.d"], [read]) + scripts)


def hooks_at_create(
    path: Path, recipe: list[Step], reporter: Reporter, run: Run | None, stamp: Stamp | None
) -> Hooks:
    """The scripts become steps if every one can be read. Else they all run at each activation."""
    declared, settled = _declared(path), _settled_values(recipe)
    texts = {
        file.name: os.fsdecode(file.read_bytes())
        for file in sorted(path.glob(f"{_SCRIPTS}/*.sh"))
        if file.is_file()
    }

    def read(text: str) -> list[Step] | None:
        with suppress(MustRun):
            return read_hook(text, str(path), settled)
        return None

    unread = [name for name, text in texts.items() if read(text) is None]
    trial = _Trial(path, declared + recipe, reporter, run, stamp or partial(_stamp, path))
    recorders = {name: text for name in unread if (text := recording(name, texts[name]))}
    printed, writers = trial.run(list(texts), recorders) if unread else ([], [])
    observed = [step for step in printed if not is_answer(step)]
    writers += [name for name in unread if only_configures(texts[name], path)]
    quieted = {name: without_commands(texts[name]) for name in writers}
    stand_ins = {name: text for name, text in quieted.items() if read(text) is not None}
    if running := [name for name in unread if name not in stand_ins]:
        reporter.detail(f"activation will run the packages' scripts, for {', '.join(running)}")
        unsafe = [name for name in writers if name not in stand_ins]
        step = _run_at_activation((str(path),), recipe, unsafe)
        stand_ins |= {n: answered(n, texts[n], printed) for n in recorders if n not in writers}
        return Hooks([*declared, step], observed, list(stand_ins.items()))
    return Hooks(declared + [s for text in (texts | stand_ins).values() for s in read(text) or ()])


class _Trial(NamedTuple):
    """Scripts run for real in a new prefix, so that what they write is part of the install."""

    path: Path
    variables: list[Step]
    reporter: Reporter
    start: Run | None
    stamp: Stamp

    def run(self, names: list[str], copies: dict[str, str]) -> tuple[list[Step], list[str]]:
        """What they set, and the scripts that write into the prefix each time.

        The texts in `copies` are tried in place of the scripts of those names.
        """
        import tempfile

        before, scripts = self.stamp(), {name: self.path / _SCRIPTS / name for name in names}
        with tempfile.TemporaryDirectory(prefix="envbuild-hooks-") as folder:
            for name, text in copies.items():
                Path(folder, name).write_bytes(os.fsencode(text))
            tried = scripts | {name: Path(folder, name) for name in copies}
            steps = self._call("try_hooks", tried.values())
        again = self._call("find_writers", scripts.values()) if self.stamp() != before else []
        return steps, [literal(step.value) or "" for step in again if step.name == "_eb_writer"]

    def _call(self, function: str, scripts: Iterable[Path]) -> list[Step]:
        command = bash_command(function, str(self.path), "", *map(str, scripts))
        return capture(_preview(self.variables) + command, _WHAT, self.reporter, self.start)


def _stamp(path: Path) -> str:
    files = (entry for relative, entry in walk(path) if "__pycache__" not in relative)
    return stamp_of(entry.stat(follow_symlinks=False) for entry in files)


def _run_at_activation(home: Value, recipe: list[Step], unsafe: Sequence[str] = ()) -> Step:
    command = bash_command("capture_hooks", home, _settled_names(recipe), "/".join(unsafe))
    return capture_step(_preview(recipe) + command)


def _preview(steps: list[Step]) -> str:
    """The recipe's steps follow the hooks, so as to win. This shows the hooks their values."""
    shown = [step for step in steps if replaces(step) or step.action in ("prepend", "append")]
    calls = [bash_command("_eb_take", s.action, s.name, s.value) for s in without_fallbacks(shown)]
    return f"recipe_variables() {{ {'; '.join(calls)}; }}; " if calls else ""


def _settled_names(recipe: list[Step]) -> str:
    return " ".join(_settled_values(recipe))


def _settled_values(recipe: list[Step]) -> dict[str, Value | None]:
    """A value is unknown if it yields to the user's, or is made of the recipe's other variables."""
    stated = {step.name for step in recipe}
    return {
        step.name: step.value
        if step.action == "set" and not step.when and not stated & set(names_in(step.value))
        else None
        for step in recipe
        if replaces(step)
    }


def _declared(path: Path) -> list[Step]:
    return [
        Step("default" if name.endswith("_NUM_THREADS") else "set", name, value_of(str(text)))
        for file in sorted(path.glob("etc/conda/env_vars.d/*.json"))
        for name, text in read_cached_json(file).items()
        if is_settable(name)
    ]


def exposes_libcrypto(hooks: Hooks, path: Path) -> bool:
    steps = [*hooks.steps, *hooks.observed]
    lists = [literal(step.value) or "" for step in steps if step.name == "LD_LIBRARY_PATH"]
    return f"{path}/lib" in ":".join(lists).split(":") and any(path.glob("lib/libcrypto.so*"))
