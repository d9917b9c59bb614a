"""An Apptainer definition, and building it into a SIF file."""

import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.image.base import OCI_ARCHES, BaseImage
from envbuild.image.build_context import build_failure, run_builder, write_definition
from envbuild.image.contents import (
    PROFILE_FOLDER,
    ContainerContents,
    ExtraFile,
    apptainer_environment,
    apptainer_help,
)
from envbuild.image.sif import bind_options, external_binds
from envbuild.model.stack import Stack
from envbuild.prefix import CHECK_SCRIPT, FINISH_SCRIPT
from envbuild.util.files import remove, scratch_beside
from envbuild.util.processes import Finished, find_program
from envbuild.verify import runtime

DEFINITION = "apptainer.def"

_ROOT = '"$APPTAINER_ROOTFS"'
_STAGED = "/.envbuild-staged"
# Apptainer takes this for a build argument, wherever in a definition it stands.
_ARGUMENT = "{{"


def check_base(base: BaseImage) -> None:
    """Refuse a base whose name a definition cannot hold."""
    if not base.source.isprintable() or re.search(r"#|\{\{|\\", base.source):
        raise BadInput(
            f"an Apptainer definition cannot name {base.source!r}",
            hint="use a path with no '#', '{{', backslash or control character",
        )


def definition(contents: ContainerContents) -> list[str]:
    """Return the lines of an Apptainer definition."""
    prefix, run = contents.runtime_prefix, contents.stored.stack.image.run
    labels = [f"{name} {value}" for name, value in contents.labels.items()]
    help = apptainer_help(contents.stored, contents.base, prefix)
    is_help_plain = not any(_ARGUMENT in line for line in help)
    setup = [
        *_unpacking(contents),
        # Commands for the base run before the environment is there.
        *([f"mv {_ROOT}{prefix} {_ROOT}{_STAGED}"] if run else []),
        *_appending("/.build.labels", [label for label in labels if _ARGUMENT in label]),
        *_appending("/.singularity.d/runscript.help", [] if is_help_plain else help),
    ]
    post = [*_commands(run), f"rm -rf {prefix}", f"mv {_STAGED} {prefix}"] if run else []
    sections = {
        "setup": setup,
        "files": _copies(contents.files),
        "post": post + [f"{prefix}/{FINISH_SCRIPT}"] * contents.finishes,
        "environment": apptainer_environment(prefix),
        "runscript": ["[ $# -gt 0 ] || set -- /bin/sh", 'exec "$@"'],
        "test": [f"exec bash {prefix}/{CHECK_SCRIPT}"],
        "labels": [label for label in labels if _ARGUMENT not in label],
        "help": help if is_help_plain else [],
    }
    return _definition_lines(contents.base, sections)


def _unpacking(contents: ContainerContents) -> list[str]:
    """Return the commands that unpack the archives in %setup, which runs on the host.

    %files would follow symbolic links, and %post would need the target's architecture.
    """
    prefix = contents.runtime_prefix
    # A build can bind only onto a directory that exists.
    binds = [path for path in external_binds(contents.stored.stack) if path.startswith("/")]
    folders = " ".join(map(_word, [posixpath.dirname(prefix), PROFILE_FOLDER, *binds]))
    state = f"{_ROOT}/.singularity.d"
    return [
        "umask 022",
        "# This runs on the host, where an absolute link in the base leads out of the image.",
        f"for folder in {folders}; do",
        f'  case $(realpath -m {_ROOT}"$folder")/ in "$(realpath {_ROOT})"/*) ;; *)',
        '    echo "envbuild: in the base, $folder lies behind an absolute link" >&2; exit 1 ;;',
        "  esac",
        f'  mkdir -p {_ROOT}"$folder"',
        "done",
        "# A base that envbuild made has labels, help and perhaps files in the same places.",
        f"if grep -qs org.envbuild. {state}/labels.json; then rm {state}/labels.json; fi",
        f"rm -rf {state}/runscript.help {_ROOT}{prefix}",
        *(f"tar -xpf {archive} --no-same-owner -C {_ROOT}" for archive in contents.archives),
    ]


def _appending(file: str, lines: Sequence[str]) -> list[str]:
    return [f"printf '%s\\n' {_word(line)} >> {_ROOT}{file}" for line in lines]


def _copies(files: Sequence[ExtraFile]) -> list[str]:
    return [f'{file.name}{"/." * file.source.is_dir()} "{file.place}"' for file in files]


def _commands(run: Sequence[str]) -> list[str]:
    newline = ["newline=$(printf '\\n.'); newline=${newline%.}"] * any("\n" in c for c in run)
    return [*newline, *(f"/bin/sh -ec {_word(command)}" for command in run)]


def _word(text: str) -> str:
    """Quote a text as one word on one line, since a line that starts with % opens a section."""
    word = shlex.quote(text).replace("\n", "'\"$newline\"'")
    return re.sub(r"\{(?=\{)", "{''", word)


def _definition_lines(base: BaseImage, sections: Mapping[str, Sequence[str]]) -> list[str]:
    lines = [f"Bootstrap: {base.transport}", f"From: {base.source}"]
    for name, body in sections.items():
        lines += ["", f"%{name}", *(f"    {line}" for line in body)] if body else []
    return lines


class Apptainer:
    """The `Builder` of SIF files. `binds` are the host's directories that steps and checks see."""

    def __init__(
        self, stack: Stack, base: BaseImage, sif: Path, env: Mapping[str, str], binds: Sequence[str]
    ) -> None:
        self.program = find_program(
            ["apptainer"], "--build", "or leave it out, and build elsewhere"
        )
        self._base, self._sif, self._env, self._binds = base, sif, env, binds
        self._arch = OCI_ARCHES[stack.target.arch]
        self._scratch = scratch_beside(sif)

    def unpack_base(self, directory: Path, files: list[ExtraFile], run: Sequence[str]) -> Path:
        sections = {"files": _copies(files), "post": _commands(run)}
        write_definition(directory, DEFINITION, _definition_lines(self._base, sections))
        done = self._build(directory, directory / "root", ["--sandbox", "--notest"], {})
        if not done.succeeded:
            raise build_failure(self.program, f"prepare the base {self._base.name}", done)
        return directory / "root"

    def build(self, directory: Path, check_script: str | None) -> str:
        """Build the image. %test runs before it is packed, so needs no right to mount it."""
        self._sif.parent.mkdir(parents=True, exist_ok=True)
        # Without --force, the base's labels win over the definition's.
        options = ["--force", *bind_options(self._binds), *["--notest"] * (not check_script)]
        done = self._build(directory, self._scratch, options, runtime.AS_RECORDS)
        if not done.succeeded and not runtime.has_failed(done.stdout):
            raise build_failure(self.program, "build the image", done)
        return done.stdout

    def keep(self) -> None:
        os.replace(self._scratch, self._sif)

    def discard(self) -> None:
        remove(self._scratch)

    def _build(
        self, directory: Path, image: Path, options: list[str], variables: dict[str, str]
    ) -> Finished:
        argv = [self.program, "build", "--arch", self._arch, *options, str(image), DEFINITION]
        return run_builder(argv, directory, {**self._env, **variables})
