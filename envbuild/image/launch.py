"""The command line that runs a program in a SIF file."""

import os
from collections.abc import Iterable
from pathlib import Path

from envbuild.knowledge.gpus import CPU
from envbuild.model.stack import Stack
from envbuild.util.processes import find_program


def apptainer_exec(
    sif: Path, stack: Stack, paths: Iterable[str] = (), *, gpu: bool | None = None
) -> list[str]:
    """The words before the program, which then runs activated.

    The stack's externals and `paths` are bound at their own places. Unless `gpu` says otherwise,
    a CUDA variant gets the host's driver. Nothing is looked up here, so the words suit any node.
    """
    wants_gpu = stack.cuda != CPU if gpu is None else gpu
    binds = bind_options([*external_binds(stack), *paths])
    return ["apptainer", "exec", *["--nv"] * wants_gpu, *binds, str(sif)]


def find_apptainer() -> str:
    return find_program(["apptainer"], "running a SIF file", "load its module, or install it")


def external_binds(stack: Stack) -> list[str]:
    """The directories of the stack's externals. Binding /usr would hide the base's own."""
    return [
        os.path.expandvars(external.prefix)
        for external in stack.target.externals
        if external.prefix and external.lib_dirs
    ]


def bind_options(paths: Iterable[str]) -> list[str]:
    options = []
    for path in dict.fromkeys(paths):
        if set(path).isdisjoint(",:"):
            options += ["--bind", path]
        else:  # --bind would split it. --mount takes CSV.
            field = path.replace('"', '""')
            options += ["--mount", f'type=bind,"source={field}","destination={field}"']
    return options
