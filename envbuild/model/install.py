"""A target's `install` key."""

import re
from dataclasses import dataclass

from envbuild.model.locations import read_absolute_path
from envbuild.util.nodes import Node

FORMATS = ("directory", "squashfs")
NO_USAGE = "none"


@dataclass(frozen=True, kw_only=True)
class InstallSettings:
    group: str | None = None
    umask: str = "022"
    read_only: bool = False
    format: str = "directory"
    # Where activation records who uses which generation: a path, NO_USAGE, or None for the root.
    usage: str | None = None

    @property
    def is_packed(self) -> bool:
        return self.format == "squashfs"

    @property
    def own_usage_directory(self) -> str | None:
        return None if self.usage == NO_USAGE else self.usage


def read_install(node: Node) -> InstallSettings:
    fields = node.fields(["group", "umask", "read_only", "format", "usage"])
    umask = fields["umask"].word() if "umask" in fields else "022"
    if not re.fullmatch(r"0?0[0-7]{2}", umask):
        raise fields["umask"].error(f"'{umask}' is not a usable umask", 'write it like "022"')
    return InstallSettings(
        group=fields["group"].text().strip() if "group" in fields else None,
        umask=umask[-3:],
        read_only="read_only" in fields and fields["read_only"].flag(),
        format=fields["format"].choice(FORMATS, "format") if "format" in fields else FORMATS[0],
        usage=_usage(fields["usage"]) if "usage" in fields else None,
    )


def _usage(node: Node) -> str:
    return NO_USAGE if node.word() in (NO_USAGE, "false", "no", "off") else read_absolute_path(node)
