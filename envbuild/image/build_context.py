"""A container's build context, and the builders that turn it into an image."""

import re
from pathlib import Path

from envbuild.errors import InstallFailed, last_lines
from envbuild.image.definitions import DEFINITION_FILES, HEADER, PLATFORMS, TREE_FILE
from envbuild.image.pack import Tree, write_tar
from envbuild.lock.stored import StoredLock
from envbuild.outputs import check_unused_directory
from envbuild.util.files import replacing, sweep, write_file
from envbuild.util.processes import find_program, run_program

_BUILDERS = {"apptainer": ["apptainer"], "containerfile": ["buildah", "podman", "docker"]}
_ABANDONED_SECONDS = 24 * 3600


def check_context_directory(directory: Path, format: str) -> None:
    definition = directory / DEFINITION_FILES[format]
    if not (definition.is_file() and definition.read_bytes().startswith(HEADER.encode())):
        check_unused_directory(directory, f"a context for --format {format}")


def write_context(directory: Path, format: str, definition: str, tree: Tree) -> None:
    with replacing(directory / TREE_FILE) as scratch:
        write_tar(tree, scratch, TREE_FILE)
        write_file(directory / DEFINITION_FILES[format], definition)
    sweep(directory, older_than=_ABANDONED_SECONDS)


def find_builder(format: str) -> str:
    return find_program(_BUILDERS[format], "--build", "or leave it out, and build elsewhere")


def default_tag(stored: StoredLock) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", stored.stack.name.lower()).strip("-") or "stack"
    return f"envbuild/{name}:{stored.variant.replace('+', '-')}"


def build_container(builder: str, directory: Path, tag: str, arch: str) -> None:
    verb = "bud" if Path(builder).name == "buildah" else "build"
    options = ["--platform", PLATFORMS[arch], "--file", DEFINITION_FILES["containerfile"]]
    _build([builder, verb, *options, "--tag", tag, "."], directory)


def build_sif(builder: str, directory: Path, sif: Path, arch: str) -> None:
    options = ["--arch", PLATFORMS[arch].removeprefix("linux/")]
    with replacing(sif) as scratch:
        _build([builder, "build", *options, str(scratch), DEFINITION_FILES["apptainer"]], directory)


def _build(argv: list[str], directory: Path) -> None:
    done = run_program(argv, cwd=directory)
    if done.returncode:
        output = done.stdout + done.stderr
        raise InstallFailed(
            f"{Path(argv[0]).name} could not build the image:\n{last_lines(output)}", details=output
        )
