"""`envbuild image`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from envbuild.cli.arguments import choice, switch, value
from envbuild.cli.command import Command, Mode, Request
from envbuild.cli.shared_arguments import INSTALL, LOCK, VARIANT
from envbuild.cli.views.checks import FAILED_CHECKS, show_checks, show_summary
from envbuild.cli.views.paths import short_path

if TYPE_CHECKING:
    from envbuild.operations.image import Imaged


def _call(request: Request) -> Imaged:
    return request.workspace.image(**request.options)


def _show(result: Imaged, *, every_check: bool = False) -> None:
    if result.results:
        (show_checks if every_check else show_summary)(result.results)
    print(f"Wrote {short_path(result.path)}, with the environment at {result.runtime_prefix}")
    if result.image:
        print(f"Built {result.image}")
    skipped = (each.remedy for each in result.results if each.status == "skipped")
    if result.image and (remedy := next(filter(None, skipped), None)):
        print(f"For the checks that were skipped: {remedy}")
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
        value("--base", "IMAGE", "the base image; default: the lock's `image.base`"),
        value("--runtime-prefix", "DIR", "default: /opt/envbuild/<recipe>"),
        switch("--build", "also build it, and run the checks inside it"),
        value("--tag", "NAME", "the name of the built image"),
        switch("--finish", "run post-link scripts and source builds before packing"),
        switch("--layers", "split a Containerfile's environment into layers"),
        *INSTALL,
    ],
    call=_call,
    view=_show,
    modes=[
        Mode(
            when=lambda request: request.verbose, call=_call, view=partial(_show, every_check=True)
        )
    ],
    partial_results=[FAILED_CHECKS],
    rank=150,
)
