"""The part of a batch script that copies data to each node's scratch space and removes it.

A cancelled job cannot start new steps. So one step, the keeper, stays on every node from the copy
to the end of the job, and cleans up when its input closes or Slurm signals it.
"""

from collections import Counter
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.model.target import Target
from envbuild.slurm.templates import template
from envbuild.util import urls
from envbuild.util.quoting import bash_word


def staging_lines(target: Target, sources: list[Path], results: Path | None) -> list[str]:
    if not target.scratch:
        raise BadInput(
            f"staging needs scratch space, and the target {target.label} states none",
            hint="give a target `scratch` in targets.yaml, then lock and create with --target",
        )
    _check_sources(sources)
    if results:
        _check_results(results, sources)
    # Only a scratch directory that is named after the job goes with it, and only when empty.
    is_ours = "${SLURM_JOB_ID}" in target.scratch.rstrip("/").rpartition("/")[2]
    return [
        template("keep_stage"),
        "",
        f"sources=({' '.join(bash_word(str(source)) for source in sources)})",
        f"scratch={_expanding(target.scratch)}",
        f"scratch_is_ours={'yes' if is_ours else 'no'}",
        f"results={bash_word(str(results or ''))}",
        template("start_stage"),
    ]


def _check_sources(sources: list[Path]) -> None:
    for source in sources:
        if not source.exists():
            raise BadInput(f"cannot stage {source}: it does not exist")
        if not source.name:
            raise BadInput("cannot stage the whole filesystem", hint="name the data's directory")
    names = Counter(source.name for source in sources)
    if name := next((name for name, count in names.items() if count > 1), None):
        raise BadInput(
            f"two staged paths are both named '{name}', so their copies would be mixed",
            hint="stage their common parent, or a symbolic link with another name",
        )


def _check_results(results: Path, sources: list[Path]) -> None:
    if results.exists() and not results.is_dir():
        raise BadInput(f"{results} is not a directory", hint="give --stage-out a directory")
    if any(source.name == "out" for source in sources):
        raise BadInput(
            "a staged path is named 'out', which is where the results go",
            hint="stage its parent, or a symbolic link with another name",
        )


def _expanding(text: str) -> str:
    """A word in which only `${NAME}` expands, and stops the job if it is empty."""
    parts = urls.VARIABLE.split(text)
    return "".join(
        f'"${{{part}:?is needed for the scratch directory}}"' if index % 2 else bash_word(part)
        for index, part in enumerate(parts)
        if part
    )
