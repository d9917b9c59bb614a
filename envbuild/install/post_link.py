"""Packages' post-link scripts. An activated bash sources each one, as it does under conda."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from envbuild.activation.steps import Value
from envbuild.activation.values import variable_steps
from envbuild.errors import InstallFailed, last_lines
from envbuild.install.commands import TargetCommand, run_command
from envbuild.install.frozen import OVERRIDES
from envbuild.install.layout import Layout
from envbuild.install.options import WMLCE_VARIABLE
from envbuild.install.sharing.guard import ScriptGuard
from envbuild.install.store import StoreEntry
from envbuild.lock.model import Package
from envbuild.model.variables import is_settable
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.files import read_cached_json, remove

# Our own activation scripts are written later, from what these scripts leave. A hook may fail
# here for that reason, and may change the shell's options, arguments and directory.
_ACTIVATED = """\
_eb_script=$0 _eb_prefix=$PREFIX
{before}for _eb_hook in "$PREFIX"/etc/conda/activate.d/*.sh; do
  trap 'echo "$_eb_hook ended the shell that sourced it" >&2; exit 1' EXIT
  if [ -f "$_eb_hook" ]; then . "$_eb_hook" || :; fi
  trap - EXIT
  set +eu
done
{after}cd "$_eb_prefix" || exit
set +o pipefail --
PREFIX=$_eb_prefix
. "$_eb_script"
"""
_HOOKS = "etc/conda/activate.d"
_NOT_THE_RECIPES = {
    *("PREFIX", "ROOT_PREFIX", "CONDA_PREFIX", "PKG_NAME", "PKG_VERSION", "PKG_BUILDNUM"),
    *("PYTHONDONTWRITEBYTECODE", WMLCE_VARIABLE),
}


def has_scripts(layout: Layout, wheels: Iterable[StoreEntry]) -> bool:
    """Whether any package's own code will run in the prefix, to install or to activate it."""
    return (
        _HOOKS in layout.directories
        or any(_script(placed.unpacked.package) in placed.declared for placed in layout.packages)
        or any((wheel.directory / _HOOKS).is_dir() for wheel in wheels)
    )


def _script(package: Package) -> str:
    return f"bin/.{package.name}-post-link.sh"


def post_link_commands(
    layout: Layout, prefix: Prefix, accepted: dict[str, str]
) -> dict[str, TargetCommand]:
    """Map each package that has a script to its command, in dependency order.

    A command has the variables that conda would set, and those of the `accepted` licences.
    """
    runtime = prefix.record.runtime_prefix
    common = _declared_variables(prefix.path) | accepted | {"PYTHONDONTWRITEBYTECODE": "1"}
    common |= OVERRIDES | dict.fromkeys(["PREFIX", "ROOT_PREFIX", "CONDA_PREFIX"], runtime)
    commands = {}
    for placed in layout.packages:
        package = placed.unpacked.package
        if (script := _script(package)) in placed.declared:
            env = common | {"PKG_NAME": package.name, "PKG_VERSION": package.version}
            env["PKG_BUILDNUM"] = str(package.build_number)
            argv = ["bash", "-c", _launcher(prefix), f"{runtime}/{script}"]
            commands[package.name] = TargetCommand(
                f"run the post-link script of {package.name}", argv, env
            )
    return commands


def _launcher(prefix: Prefix) -> str:
    """Return the bash code that activates the prefix and then sources the script in `$0`.

    The recipe's variables are set before the hooks, which may read them, and again afterwards.
    """
    stack = Prefix(Path(prefix.record.base)) if prefix.record.base else prefix
    known, before, after = _declared_variables(prefix.path), "", ""
    variables = stack.stored_lock.stack.activation.env
    for step in variable_steps(variables, (stack.record.runtime_prefix,)):
        action, name, text = step.action, step.name, _settled(step.value, known)
        if action == "say" or name in _NOT_THE_RECIPES or text is None:
            continue
        word = shlex.quote(text)
        if action == "prepend":
            before += f'export {name}={word}"${{{name}:+:${name}}}"\n'
        elif action == "append":
            before += f'export {name}="${{{name}:+${name}:}}"{word}\n'
        elif action == "set" or not known.get(name):
            known[name], line = text, f"export {name}={word}\n"
            before += line
            after += line if action == "set" else ""
    return _ACTIVATED.format(before=before, after=after)


def _settled(value: Value, known: dict[str, str]) -> str | None:
    """Return a value's text, or None if it needs a variable of whoever uses the stack.

    The installing user's own variables must not stand in for those.
    """
    text = ""
    for part in value:
        if isinstance(part, str):
            text += part
        elif found := known.get(part.name) or _settled(part.fallback, known):
            text += found
        else:
            return None
    return text


def _declared_variables(prefix: Path) -> dict[str, str]:
    """Return the variables that packages declare in `env_vars.d`."""
    declared: dict[str, object] = {}
    for file in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        declared |= read_cached_json(file)
    return {name: str(value) for name, value in declared.items() if is_settable(name)}


def run_post_link(
    reporter: Reporter, commands: dict[str, TargetCommand], prefix: Path, guard: ScriptGuard
) -> None:
    """Run the commands under the guard, and show what each script left in `.messages.txt`."""
    messages = prefix / ".messages.txt"
    with (
        guard.recording(),
        reporter.progress("Running post-link scripts", len(commands)) as advance,
    ):
        for name, command in commands.items():
            try:
                reporter.detail(run_command(command, prefix, guard.run))
            except InstallFailed as error:
                error.message += f"\n{_take(messages)}".rstrip()
                raise
            if text := _take(messages):
                reporter.notice(f"{name} says:\n{text}")
            advance(1)


def _take(messages: Path) -> str:
    """Return the end of the messages file, and remove the file."""
    text = last_lines(messages.read_text(errors="replace")) if messages.is_file() else ""
    remove(messages)
    return text
