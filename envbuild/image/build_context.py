"""A container's build context, and what every program that builds one has in common.

A context is a directory with a definition, and the archives and files that it names.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from envbuild.errors import BadInput, InstallFailed, last_lines
from envbuild.image.contents import ExtraFile
from envbuild.outputs import check_outside_environments, check_unused_directory
from envbuild.util.files import remove, scratch_beside, sweep, write_file
from envbuild.util.processes import Finished, run_program

TREE_FILE = "rootfs.tar"

_HEADER = "# Written by `envbuild image`, which replaces it."
_CHECKSUMMED = re.compile(re.escape(_HEADER) + r" Checksum: (\w+)\n(.*)", re.S)
# A definition from before the checksum is unedited if it has only the lines that were written then.
_LINE_BEFORE_CHECKSUMS = re.compile(
    r"""|FROM\ --platform=\S+\ \S+|ADD\ rootfs\.tar\ /
    |(RUN|ENTRYPOINT)\ \["\S+/\.envbuild/\w+\.sh"\]
    |(LABEL\ )?org\.(envbuild|opencontainers)\.\S+(\ \S+)?|\#\ For\ runtimes\ .*|ENV\ PATH=\S+
    |(Bootstrap|From):\ .*|%(setup|post|environment|runscript|labels)|umask\ 022
    |\S+/\.envbuild/finish\.sh|export\ ENVBUILD_PREFIX=\S+|\.\ \S+/activate\.sh|\[\ \$\#\ -gt\ 0.*
    |tar\ -xpf\ rootfs.*|exec\ "\$@\"""",
    re.X,
)
_OWN_FILE = re.compile(r"\b(?:layers/[\w.+-]+\.tar|files/\d+)\b")
_ABANDONED_SECONDS = 24 * 3600


def with_checksum(lines: Iterable[str]) -> str:
    """Return a definition's text, with a checksum by which a later run can tell an edit."""
    body = "".join(f"{line}\n" for line in lines)
    return f"{_HEADER} Checksum: {_checksum(body)}\n{body}"


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode(errors="replace")).hexdigest()[:16]


def check_context_directory(directory: Path, definition_name: str) -> None:
    """Refuse a directory unless it is unused, or holds an unedited context of ours."""
    check_outside_environments(directory)
    text = _read(directory / definition_name)
    if not text.startswith(_HEADER):
        check_unused_directory(directory, f"a context with a {definition_name}")
        return
    if parts := _CHECKSUMMED.fullmatch(text):
        is_unedited = parts[1] == _checksum(parts[2])
    else:
        lines = [line.strip() for line in text.split("\n")[1:]]
        is_unedited = all(map(_LINE_BEFORE_CHECKSUMS.fullmatch, lines))
    if not is_unedited:
        raise BadInput(
            f"{directory / definition_name} was edited after envbuild wrote it",
            hint="move the edits to the recipe's `image` key and remove the file's directory, "
            "or give -o a new or empty directory",
        )


def _read(definition: Path) -> str:
    """Return a definition's text with plain line ends, since a checkout may have changed those."""
    return definition.read_text("utf-8", "replace") if definition.is_file() else ""


@contextmanager
def replacing_context(directory: Path, definition_name: str) -> Iterator[Path]:
    """Yield a scratch directory. If the block succeeds, its files replace the earlier context's."""
    is_new = not directory.exists()
    scratch = scratch_beside(directory / definition_name)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for name in set(_OWN_FILE.findall(_read(directory / definition_name))):
            remove(directory / name)
        for folder in ("layers", "files"):
            for entry in sorted((scratch / folder).glob("*")):
                (directory / folder).mkdir(exist_ok=True)
                entry.replace(directory / folder / entry.name)
            remove(scratch / folder)
            with suppress(OSError):
                (directory / folder).rmdir()
        for name in sorted(os.listdir(scratch), key=lambda name: name == definition_name):
            os.replace(scratch / name, directory / name)
        sweep(directory, older_than=_ABANDONED_SECONDS)
    finally:
        remove(scratch)
        if is_new:
            with suppress(OSError):
                directory.rmdir()


def write_definition(directory: Path, name: str, lines: Iterable[str]) -> None:
    write_file(directory / name, with_checksum(lines))


def copy_extra_files(directory: Path, files: Iterable[ExtraFile]) -> None:
    """Copy `image.files` into a context, readable by all, since any user may run the image."""
    for file in files:
        _copy(file.source, directory / file.name, (directory.resolve(),))


def _copy(source: Path, copy: Path, above: tuple[Path, ...]) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        if source.resolve() in above:
            raise BadInput(f"image.files reaches {source}, which would have to hold its own copy")
        copy.mkdir()
        for entry in sorted(source.iterdir()):
            _copy(entry, copy / entry.name, (*above, source.resolve()))
    elif source.is_file():
        shutil.copyfile(source, copy)
    else:
        raise BadInput(f"image.files reaches {source}, which is neither a file nor a directory")
    copy.chmod(0o755 if source.is_dir() or source.stat().st_mode & 0o100 else 0o644)


class Builder(Protocol):
    """A program that builds one kind of container."""

    program: str

    def unpack_base(self, directory: Path, files: list[ExtraFile], run: Sequence[str]) -> Path:
        """Return the base's root, with `files` and after `run`. `directory` holds the files."""

    def build(self, directory: Path, check_script: str | None) -> str:
        """Build the context under a temporary name. Return what the check script printed."""

    def keep(self) -> None:
        """Give the built image its name."""

    def discard(self) -> None:
        """Remove whatever still has the temporary name."""


def run_builder(argv: Sequence[str], directory: Path | None, env: Mapping[str, str]) -> Finished:
    return run_program(argv, cwd=directory, env=env, merge_output=True)


def build_failure(program: str, what: str, done: Finished) -> InstallFailed:
    """Return the error for a builder that could not do `what`."""
    return InstallFailed(
        f"{Path(program).name} could not {what}:\n{last_lines(done.stdout)}", details=done.stdout
    )
