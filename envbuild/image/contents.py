"""What a container holds besides the environment, whichever builder makes it.

That is the files of `image.files`, the labels, the help text, and the files that activate it.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, abridge, counted
from envbuild.image.base import BaseImage
from envbuild.image.pack import ArchiveEntry, text_entry
from envbuild.image.sif import PREFIX_LABEL, external_directories
from envbuild.image.tree import SBOM_FILE
from envbuild.knowledge.gpu_containers import GPU_OPTIONS
from envbuild.lock.stored import StoredLock
from envbuild.model.image import LABEL_NAME, PLACE
from envbuild.model.stack import Stack
from envbuild.prefix import CHECK_SCRIPT
from envbuild.version import VERSION

# Where podman and other tools of its family look for help.
HELP_FILE = "/help.md"
PROFILE_FOLDER = "/etc/profile.d"

_ENVIRONMENT = Path(__file__).with_name("apptainer_environment.sh")


class ExtraFile(NamedTuple):
    """A file or directory of `image.files`. The build context holds it as `name`."""

    source: Path
    name: str
    place: str


@dataclass(frozen=True, kw_only=True)
class ContainerContents:
    """All that a container's definition has to say.

    `archives` are the context's tar files, which put the environment's files at `place`. `finishes`
    says whether the build runs the steps that need the target's architecture. `replaces` says
    whether the base has files at `place` that must go first.
    """

    stored: StoredLock
    base: BaseImage
    runtime_prefix: str
    place: str
    files: list[ExtraFile]
    archives: list[str]
    finishes: bool
    replaces: bool

    @property
    def labels(self) -> dict[str, str]:
        stack = self.stored.stack
        for name, text in stack.image.labels:
            _check_stored(LABEL_NAME.fullmatch, name)
            _check_stored(lambda text: "\n" not in text and "\r" not in text, text)
        return {
            "org.opencontainers.image.title": stack.name,
            "org.opencontainers.image.base.name": self.base.name,
            **dict(stack.image.labels),
            "org.envbuild.variant": self.stored.variant.text,
            "org.envbuild.lock.sha256": self.stored.sha256,
            PREFIX_LABEL: self.runtime_prefix,
            "org.envbuild.sbom": f"{self.runtime_prefix}/{SBOM_FILE}",
            "org.envbuild.checks": f"{self.runtime_prefix}/{CHECK_SCRIPT}",
            "org.envbuild.version": VERSION,
        }


def extra_files(stack: Stack, workspace: Path) -> list[ExtraFile]:
    """Find the files of a stack's `image.files` in the workspace."""
    files = []
    for number, (stated, place) in enumerate(stack.image.files, 1):
        source = Path(os.path.abspath(workspace / os.path.expanduser(stated)))
        if not (source.is_file() or source.is_dir()):
            raise BadInput(
                f"image.files names {source}, which does not exist",
                hint="a lock records its path from the workspace; run there, or give -C",
            )
        _check_stored(PLACE.fullmatch, place)
        files.append(ExtraFile(source, f"files/{number}", place))
    return files


def _check_stored(is_sound: Callable[[str], object], text: str) -> None:
    """Refuse a value of the lock's `image` key that a recipe could not have had.

    A recipe's values were checked when it was read, but a lock may have been edited since.
    """
    if not is_sound(text):
        raise BadInput(f"the lock's `image` holds {text!r}", hint="lock its recipe again")


def apptainer_help(stored: StoredLock, base: BaseImage, prefix: str) -> list[str]:
    """Return the lines that `apptainer run-help` shows."""
    gpu = GPU_OPTIONS[stored.stack.accelerator.vendor]
    binds = [f"--bind {path}" for path in (*gpu.binds, *external_directories(stored.stack))]
    image = " ".join([*gpu.flags, *binds, "IMAGE.sif"])
    run, check = f"apptainer exec {image} COMMAND", f"apptainer test {image}"
    return _help_lines(stored, base, prefix, run, check)


def container_help(stored: StoredLock, base: BaseImage, prefix: str) -> list[str]:
    """Return the lines of a Containerfile image's help file."""
    options = GPU_OPTIONS[stored.stack.accelerator.vendor].podman.split()
    options += [f"-v {path}:{path}" for path in external_directories(stored.stack)]
    run = " ".join(["podman run --rm", *options, "IMAGE"])
    return _help_lines(stored, base, prefix, f"{run} COMMAND", f"{run} {prefix}/{CHECK_SCRIPT}")


def _help_lines(
    stored: StoredLock, base: BaseImage, prefix: str, run: str, check: str
) -> list[str]:
    """Return an image's description.

    Each line starts with our own word, so that none can open a section of a definition.
    """
    stack = stored.stack
    externals = [f"{e.name} ({e.prefix or f'module {e.module}'})" for e in stack.target.externals]
    facts = {
        "Stack": f"{stack.name} ({stored.variant})",
        "About": stack.description,
        "Packages": f"{counted(len(stored.lock.packages), 'package')} in {prefix}",
        "Including": abridge(_main_packages(stored), 12),
        "Base": base.name,
        "Externals": externals and f"{', '.join(externals)}, which the host supplies",
        "Run": run,
        "Check": check,
        "SBOM": f"{prefix}/{SBOM_FILE}",
    }
    return [f"{name + ':':11}{' '.join(text.split())}" for name, text in facts.items() if text]


def _main_packages(stored: StoredLock) -> list[str]:
    """Return the conda packages that were asked for, and the pip packages that no other needs."""
    lock = stored.lock
    names = dict.fromkeys(spec.name for spec in (*lock.implied, *lock.stack.dependencies))
    needed = {name for package in lock.pip.values() for name in package.dependencies}
    packages = [lock.conda[name] for name in names if name in lock.conda]
    packages += [package for name, package in lock.pip.items() if name not in needed]
    return [f"{package.name} {package.version}" for package in packages]


def apptainer_environment(prefix: str) -> list[str]:
    """Return the lines with which Apptainer activates the environment."""
    text = _ENVIRONMENT.read_text().replace("@ACTIVATION@", "\n".join(_activation(prefix)))
    return text.splitlines()


def profile_entry(prefix: str) -> ArchiveEntry:
    """Return the file that activates the environment in a login shell.

    /etc/profile replaces PATH, so its name sorts after what the base has there.
    """
    lines = [f"if [ -r {prefix}/activate.sh ]; then", *_activation(prefix), "fi", ""]
    return text_entry(f"{PROFILE_FOLDER}/zz-envbuild.sh", "\n".join(lines))


def overlay_entries(prefix: str) -> list[ArchiveEntry]:
    """Return the files with which a squashfs file activates itself as Apptainer's overlay."""
    text = "\n".join([*apptainer_environment(prefix), ""])
    return [text_entry("/.singularity.d/env/92-envbuild.sh", text), profile_entry(prefix)]


def _activation(prefix: str) -> list[str]:
    return [f"export ENVBUILD_PREFIX={prefix}", f". {prefix}/activate.sh"]
