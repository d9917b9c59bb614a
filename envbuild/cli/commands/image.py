"""`envbuild image`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import choice, switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import INSTALL, LOCK, VARIANT
from envbuild.cli.views.checks import FAILED_CHECKS
from envbuild.cli.views.paths import short_path

if TYPE_CHECKING:
    from envbuild.operations.image import Imaged


def _call(request: Request) -> Imaged:
    return request.workspace.image(**request.options)


def _show(result: Imaged) -> None:
    print(f"Wrote {short_path(result.path)}, with the environment at {result.runtime_prefix}")
    if result.image:
        print(f"Built {result.image}")
    if result.pending:
        print("Left for the target:", *result.pending, sep="\n  ")


COMMAND = Command(
    summary="pack a lock as an image or its build context",
    example="image opence-1.2.2 --arch ppc64le --format squashfs -o opence.sqfs",
    arguments=[
        LOCK,
        *VARIANT,
        choice("--format", "apptainer containerfile squashfs tar", "what to write", required=True),
        value("-o --output", "PATH", "the file, or the context's directory", required=True),
        value("--base", "IMAGE", "the base image"),
        value("--runtime-prefix", "DIR", "default: /opt/envbuild/<recipe>"),
        switch("--build", "also build it, with apptainer, buildah, podman or docker"),
        value("--tag", "NAME", "the name of the built image"),
        *INSTALL,
    ],
    call=_call,
    view=_show,
    partial_results=[FAILED_CHECKS],
    rank=150,
)
