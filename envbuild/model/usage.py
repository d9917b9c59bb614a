"""The records that users leave in the root, or in a target's `install.usage` directory.

A record is a file named `1.<generation key>.<kind>.<who>`, where 1 is the format. Its owner tells
who used the generation and its modification time when, so a redirection is enough to write one.
"""

import os
from contextlib import suppress
from pathlib import Path, PurePath

from envbuild.model.names import VariantName
from envbuild.model.stack import Stack
from envbuild.util.enums import StrEnum
from envbuild.util.files import digest_of, write_file

FORMAT = 1
# A layer keeps the records of its own generations in this directory, which also marks it as one.
LAYER_USAGE = ".envbuild-layer"
ROOT_USAGE = ".usage"


class Use(StrEnum):
    """The kinds of record."""

    LOAD = "load"  # `who` is USER@HOST. Each load adds a line: its shell's process id, or "?".
    JOB = "job"  # `who` is any word. The file may hold one line that describes the job.
    LAYER = "layer"  # `who` stands for the layer's directory, whose path the file holds.


def usage_directory_of(environment: Path, stack: Stack, variant: VariantName) -> str | None:
    """Return where an environment's users leave records. By default only a generation has any."""
    usage = stack.target.install.usage
    if usage is None:
        is_generation = environment.parts[-3:-1] == (stack.name, variant.text)
        return str(environment.parents[2] / ROOT_USAGE) if is_generation else None
    return stack.target.install.own_usage_directory


def closed_part(usage: str, admin: int) -> Path:
    """Return an admin's own subdirectory, made where `usage` is another's and all can list it."""
    return Path(usage, f".closed-{admin}")


def writing_directory(usage: str | None, environment: Path) -> str | None:
    """Return the part of a usage directory in which an environment's records are written."""
    with suppress(OSError):
        admin = environment.stat().st_uid
        if usage and (part := closed_part(usage, admin)).lstat().st_uid == admin:
            return str(part)
    return usage


def deployment_key(deployment: PurePath) -> str:
    """Return a hash of the recipe's and variant's names. Nodes may mount the root elsewhere."""
    return digest_of(deployment.parts[-2:])[:10]


def generation_key(generation: str | PurePath) -> str:
    """Return the part of a record's name that stands for the generation."""
    path = PurePath(generation)
    return f"{deployment_key(path.parent)}-{digest_of(path.name)[:10]}"


def record_stem(usage: str, generation: str | PurePath, use: Use) -> str:
    """Return the path of a record, up to `who`."""
    return f"{usage.rstrip('/')}/{FORMAT}.{generation_key(generation)}.{use.value}."


def record_path(usage: str, generation: str | PurePath, use: Use, subject: str) -> Path:
    """Return the path of this user's record of `subject`, a layer's directory or a job's words."""
    return Path(record_stem(usage, generation, use) + digest_of(os.getuid(), subject)[:16])


def write_record(usage: str | None, generation: str | PurePath, use: Use, subject: str) -> bool:
    """Record a use, and return whether that worked. A missing or full directory is no error."""
    if usage and os.path.isdir(usage):
        path = record_path(usage, generation, use, subject)
        # Another user may have taken the name.
        for name in (path.name, f"{path.name}~{os.urandom(8).hex()}"):
            with suppress(OSError):
                write_file(path.with_name(name), f"{subject}\n", 0o644)
                return True
    return False


def remove_record(usage: str | None, generation: str | PurePath, use: Use, subject: str) -> None:
    """Remove what `write_record` wrote, if it can be removed."""
    if usage:
        with suppress(OSError):
            record_path(usage, generation, use, subject).unlink()
