"""Running a command in an environment."""

from __future__ import annotations

from collections.abc import Sequence

from envbuild.api.arguments import Where, as_words
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection
from envbuild.errors import BadInput


class RunMethods(WorkspaceBase):
    @api_method
    def command(self, env: Where, argv: Sequence[str], **variant: Option) -> list[str]:
        """The arguments that run `argv` inside the activated environment."""
        from envbuild.activation.run import activated
        from envbuild.operations.sif_references import find_sif

        if not argv:
            raise BadInput("there is no command to run", hint="put it after `--`")
        if sif := find_sif(self._context, env, Selection(**variant)):
            from envbuild.image.launch import apptainer_exec, find_apptainer

            launch = apptainer_exec(sif.path, sif.stored_lock.stack)
            return [find_apptainer(), *launch[1:], *as_words(argv)]
        prefix = self._prefix(env, variant)
        if not (prefix.path / "activate.sh").is_file():
            raise BadInput(f"{prefix.path} has no activate.sh, so envbuild did not create it")
        return activated(prefix.path, as_words(argv))

    @api_method
    def run(self, env: Where, argv: Sequence[str], **variant: Option) -> int:
        from envbuild.util.processes import run_attached

        return run_attached(self.command(env, argv, **variant))[0]
