"""The commands that take a lock elsewhere: `mirror`, `export` and `image`."""

from __future__ import annotations

import shlex
from functools import partial
from typing import TYPE_CHECKING

from envbuild.cli import arguments
from envbuild.cli.arguments import LOCK_HELP, Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import short_path, show_checks, show_failed_checks, show_summary

if TYPE_CHECKING:
    from envbuild.operations.export import Exported
    from envbuild.operations.image_install import Imaged
    from envbuild.operations.mirror import Mirrored


def setup_mirror(parser: Parser) -> None:
    parser.set_examples("mirror locks/*/* -o /shared/mirror")
    add = parser.add_argument
    add("locks", metavar="LOCK", nargs="+", help=LOCK_HELP)
    arguments.add_variant_options(parser)
    add("-o", "--output", metavar="DIR", required=True, help="the mirror to make or add to")
    add("--prune", action="store_true", help="also remove what none of these locks needs")


def run_mirror(invocation: Invocation) -> None:
    locks = invocation.options.pop("locks")
    invocation.show(invocation.workspace.mirror(*locks, **invocation.options), _show_mirrored)


def _show_mirrored(result: Mirrored) -> None:
    counts = f"{result.added} files added, {result.kept} kept"
    if result.removed:
        counts += f", {result.removed} removed"
    print(f"{short_path(result.directory)}: {counts}")
    print(f"To use it: envbuild create --offline --channels {shlex.quote(result.channels_file)}")


def setup_export(parser: Parser) -> None:
    from envbuild.export.formats import format_names

    parser.set_examples("export quickstart --format cyclonedx -o sbom.json")
    arguments.add_lock(parser)
    arguments.add_variant_options(parser)
    parser.add_argument(
        "--format", choices=format_names(), type=str.lower, required=True, help="what to write"
    )
    arguments.add_output_file(parser)


def run_export(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.export(**invocation.options), _show_exported)


def _show_exported(result: Exported) -> None:
    if result.path:
        print(f"Wrote {short_path(result.path)}")
    else:
        print(result.text, end="")


def setup_image(parser: Parser) -> None:
    parser.set_examples("image opence-1.2.2 --arch ppc64le --format squashfs -o opence.sqfs")
    arguments.add_lock(parser)
    arguments.add_variant_options(parser)
    add = parser.add_argument
    formats = ["apptainer", "containerfile", "squashfs", "tar"]
    add("--format", choices=formats, type=str.lower, required=True, help="what to write")
    add(
        "-o", "--output", metavar="PATH", required=True, help="the file, or the context's directory"
    )
    add("--base", metavar="IMAGE", help="the base image; default: the lock's `image.base`")
    add("--runtime-prefix", metavar="DIR", help="default: /opt/envbuild/<recipe>")
    add("--build", action="store_true", help="also build it, and run the checks inside it")
    add("--tag", metavar="NAME", help="the name of the built image")
    add(
        "--finish",
        action="store_true",
        help="run post-link scripts and source builds before packing",
    )
    add("--layers", action="store_true", help="split a Containerfile's environment into layers")
    arguments.add_install_options(parser)


def run_image(invocation: Invocation) -> None:
    with invocation.showing_partial_result(show_failed_checks):
        imaged = invocation.workspace.image(**invocation.options)
    invocation.show(imaged, partial(_show_imaged, every_check=invocation.console.verbose))


def _show_imaged(result: Imaged, *, every_check: bool) -> None:
    if result.results and every_check:
        show_checks(result.results)
    elif result.results:
        show_summary(result.results)
    print(f"Wrote {short_path(result.path)}, with the environment at {result.runtime_prefix}")
    if result.image:
        print(f"Built {result.image}")
        skipped = [each for each in result.results if each.status == "skipped" and each.remedy]
        if skipped:
            print(f"For the checks that were skipped: {skipped[0].remedy}")
    if result.pending:
        print("Left for the target:", *result.pending, sep="\n  ")
