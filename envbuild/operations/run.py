"""`envbuild run`: one command inside an activated environment or a SIF file."""

from pathlib import Path

from envbuild.activation.environment import activated
from envbuild.config.selection import Selection
from envbuild.errors import BadInput
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_environment
from envbuild.prefix import Prefix


def run(context: Context, env: str | Path, selection: Selection, argv: list[str]) -> int:
    """Run `argv` in an environment, on the caller's own streams, and return its exit status."""
    from envbuild.util.processes import run_attached

    status, _ = run_attached(command_line(context, env, selection, argv))
    return status


def command_line(
    context: Context, env: str | Path, selection: Selection, argv: list[str]
) -> list[str]:
    """Return the arguments that activate an environment and then become `argv`."""
    if not argv:
        raise BadInput("there is no command to run", hint="put it after `--`")
    environment = resolve_environment(context, env, selection)
    if isinstance(environment, Prefix):
        if not (environment.path / "activate.sh").is_file():
            raise BadInput(f"{environment.path} has no activate.sh, so envbuild did not create it")
        return activated(environment.path, argv)
    from envbuild.image.sif import apptainer_exec, find_apptainer

    _, *arguments = apptainer_exec(environment.path, environment.stored_lock.stack)
    return [find_apptainer(), *arguments, *argv]
