"""SIF files: reading one without mounting or running it, and the command that runs one."""

import json
import os
import shutil
import struct
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from envbuild.errors import BadInput, InstallFailed, Place, last_lines
from envbuild.export.sbom import ImageFacts
from envbuild.image.tree import FACTS_FILE, checked_runtime_prefix, read_facts
from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.gpu_containers import GPU_OPTIONS
from envbuild.lock.stored import PACKAGES_FILE, STACK_FILE, StoredLock
from envbuild.model.stack import Stack
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.processes import find_program, run_program

PREFIX_LABEL = "org.envbuild.prefix"

_LABELS = ".singularity.d/labels.json"
# After the launch line: the magic, and the number and place of the descriptors.
_HEADER = struct.Struct("<32x10s46xqq24x")
# A descriptor's type, whether it is used, and its data's place; a partition's filesystem and role.
_DESCRIPTOR = struct.Struct("<i?12xqq168xii376x")
_MAGIC = b"SIF_MAGIC\0"
_PARTITION, _SQUASHFS, _PRIMARY = 0x4004, 1, 2
_MOST_DESCRIPTORS = 4096


@dataclass(frozen=True, kw_only=True)
class Sif:
    """An image that envbuild made. `facts` is None for one from before they were recorded."""

    path: Path
    runtime_prefix: str
    stored_lock: StoredLock
    facts: ImageFacts | None


def is_sif(path: Path) -> bool:
    """Return whether a file is a SIF file. Its name is enough, so a damaged one is reported."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".sif" or file.read(42)[32:] == _MAGIC


def open_sif(path: Path) -> Sif:
    """Read the lock and the facts from an image that envbuild made."""
    with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
        prefix = _runtime_prefix(path, Path(scratch, "labels"))
        names = [
            f"{STATE_DIRECTORY}/{PACKAGES_FILE}",
            f"{STATE_DIRECTORY}/{STACK_FILE}",
            FACTS_FILE,
        ]
        extract(path, Path(scratch, "root"), [f"{prefix}/{name}" for name in names])
        tree = Path(f"{scratch}/root{prefix}")
        try:
            stored, facts = StoredLock.read(tree / STATE_DIRECTORY), read_facts(tree)
        except BadInput as error:
            error.message = f"the lock inside it cannot be used: {error.message}"
            error.place = Place(str(path))
            raise
    stored = StoredLock(stored.text, stored.document)
    return Sif(path=path, runtime_prefix=prefix, stored_lock=stored, facts=facts)


def _runtime_prefix(path: Path, scratch: Path) -> str:
    """Return the environment's path, from the image's labels."""
    extract(path, scratch, [_LABELS])
    try:
        return checked_runtime_prefix(json.loads((scratch / _LABELS).read_bytes())[PREFIX_LABEL])
    except (OSError, ValueError, LookupError, TypeError):
        raise BadInput(
            "envbuild did not make this image, so it holds no lock", place=Place(str(path))
        ) from None


def extract(path: Path, directory: Path, names: list[str]) -> None:
    """Unpack `names` under a new directory. With none, unpack all that this user is able to."""
    argv = [_unsquashfs(), "-no-progress", "-no-xattrs", "-offset", str(_filesystem_offset(path))]
    argv += [] if names else ["-ignore-errors"]  # Only root can make devices and others' files.
    argv += ["-dest", str(directory), str(path.absolute()), *(n.lstrip("/") for n in names)]
    done = run_program(argv, merge_output=True)
    if done.returncode not in (0, 2):  # With 2, some name was absent.
        raise InstallFailed(
            f"unsquashfs could not read {path}:\n{last_lines(done.stdout)}",
            hint="the image may be damaged, or the disk full",
        )


def can_extract() -> bool:
    """Return whether this host has an unsquashfs."""
    return any(map(shutil.which, _unsquashfs_names()))


def _unsquashfs() -> str:
    if found := next(filter(None, map(shutil.which, _unsquashfs_names())), None):
        return found
    return find_program(["unsquashfs"], "reading a SIF file", "install squashfs-tools 4.4 or later")


def _unsquashfs_names() -> list[str]:
    """Return the programs to try. Apptainer's own comes first, since it reads what that writes."""
    apptainer = shutil.which("apptainer")
    top = apptainer and os.path.dirname(os.path.dirname(os.path.realpath(apptainer)))
    return [f"{top}/libexec/apptainer/bin/unsquashfs"] * bool(top) + ["unsquashfs"]


def _filesystem_offset(path: Path) -> int:
    """Return where in a SIF file its squashfs filesystem starts."""
    place = Place(str(path))
    with path.open("rb") as file:
        try:
            magic, count, start = _HEADER.unpack(file.read(_HEADER.size))
            if magic != _MAGIC or not 0 <= count <= _MOST_DESCRIPTORS:
                raise ValueError
            file.seek(start)
            descriptors = list(_DESCRIPTOR.iter_unpack(file.read(count * _DESCRIPTOR.size)))
        except (struct.error, ValueError, OSError):
            raise BadInput("this is not a SIF file, or it is damaged", place=place) from None
    for kind, is_used, offset, size, filesystem, role in descriptors:
        if is_used and (kind, filesystem, role) == (_PARTITION, _SQUASHFS, _PRIMARY):
            if offset + size > path.stat().st_size:
                raise BadInput("this SIF file is cut short", place=place, hint="copy it again")
            return int(offset)
    raise BadInput("this SIF file has no squashfs filesystem; is it encrypted?", place=place)


def apptainer_exec(
    sif: Path, stack: Stack, paths: Iterable[str] = (), *, gpu: bool | None = None
) -> list[str]:
    """Return the words that, put before a program, run it activated in a SIF file.

    The stack's externals and `paths` are bound at their own places. `gpu` says whether the node is
    known to have GPUs, or is not to use them. With None, a GPU variant gets those options that do
    no harm on a node with none. Nothing is looked up here, so the words suit any node.
    """
    vendor = Vendor.NONE if gpu is False else stack.accelerator.vendor
    if gpu and vendor is Vendor.NONE:
        vendor = stack.target.vendor if stack.target.gpus and stack.target.vendor else Vendor.NVIDIA
    options = GPU_OPTIONS[vendor]
    binds = bind_options([*(options.binds if gpu else ()), *external_binds(stack), *paths])
    return ["apptainer", "exec", *options.flags, *binds, str(sif)]


def find_apptainer() -> str:
    return find_program(["apptainer"], "running a SIF file", "load its module, or install it")


def external_directories(stack: Stack) -> list[str]:
    """Return the prefixes of a stack's externals, but for /usr, which would hide the base's own."""
    externals = stack.target.externals
    return list(dict.fromkeys(each.prefix for each in externals if each.prefix and each.lib_dirs))


def external_binds(stack: Stack) -> list[str]:
    """Return the directories of this host that a container needs for a stack's externals."""
    return [os.path.expandvars(path) for path in external_directories(stack)]


def unseen_externals(stack: Stack) -> list[str]:
    """Return those of them that this host lacks."""
    return [path for path in external_binds(stack) if not os.path.isdir(path)]


def bind_options(paths: Iterable[str]) -> list[str]:
    """Return Apptainer's options that bind each path at its own place."""
    options = []
    for path in dict.fromkeys(paths):
        if set(path).isdisjoint(",:"):
            options += ["--bind", path]
        else:  # --bind would split it. --mount takes CSV.
            field = path.replace('"', '""')
            options += ["--mount", f'type=bind,"source={field}","destination={field}"']
    return options
