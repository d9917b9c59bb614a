"""The records that users leave in a target's `install.usage` directory.

A record is a file named `1.<generation key>.<kind>.<who>`, where 1 is the format. Its owner tells
who used the generation and its modification time when, so a redirection is enough to write one.
"""

import os
from contextlib import suppress
from pathlib import Path, PurePath

from envbuild.util.enums import StrEnum
from envbuild.util.files import digest_of, write_file

FORMAT = 1
# A layer keeps the records of its own generations in this directory, which also marks it as one.
LAYER_USAGE = ".envbuild-layer"


class Use(StrEnum):
    LOAD = "load"  # `who` is USER@HOST. The file is empty.
    JOB = "job"  # `who` is any word. The file may hold one line that describes the job.
    LAYER = "layer"  # `who` stands for the layer's directory, whose path the file holds.


def deployment_key(deployment: PurePath) -> str:
    """Covers the recipe and the variant alone, since nodes may mount the root elsewhere."""
    return digest_of(deployment.parts[-2:])[:10]


def generation_key(generation: str | PurePath) -> str:
    path = PurePath(generation)
    return f"{deployment_key(path.parent)}-{digest_of(path.name)[:10]}"


def record_stem(usage: str, generation: str | PurePath, use: Use) -> str:
    """The path of a record, up to `who`."""
    return f"{usage.rstrip('/')}/{FORMAT}.{generation_key(generation)}.{use.value}."


def record_path(usage: str, generation: str | PurePath, use: Use, subject: str) -> Path:
    """Where `write_record` records `subject`: a layer's directory, or words for a job."""
    return Path(record_stem(usage, generation, use) + digest_of(os.getuid(), subject)[:16])


def write_record(usage: str | None, generation: str | PurePath, use: Use, subject: str) -> bool:
    """Returns whether it was written. A missing, full or read-only directory is no error."""
    if usage and os.path.isdir(usage):
        with suppress(OSError):
            write_file(record_path(usage, generation, use, subject), f"{subject}\n", 0o644)
            return True
    return False


def remove_record(usage: str | None, generation: str | PurePath, use: Use, subject: str) -> None:
    if usage:
        with suppress(OSError):
            record_path(usage, generation, use, subject).unlink()
