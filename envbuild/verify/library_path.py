"""The directories that activation puts on LD_LIBRARY_PATH."""

import re
from contextlib import suppress
from typing import NamedTuple

from envbuild.activation.stored import search_path
from envbuild.verify.subject import Subject

_ASSIGNMENT = re.compile(r"^[^#\n]*?(?<![\w{$])LD_LIBRARY_PATH=(\S+)", re.M)
_OLD_VALUE = re.compile(
    r"\$\{LD_LIBRARY_PATH:?[-+](\$\{\w+\}|[^}])*\}|\$\{?\w*LD_LIBRARY_PATH\w*\}?"
)


class LibraryPath(NamedTuple):
    directories: tuple[str, ...]
    # A package's script adds an entry that only running it would tell.
    is_partial: bool = False


def library_path(subject: Subject) -> LibraryPath:
    entries = search_path(subject.prefix, "LD_LIBRARY_PATH") if subject.lock else []
    entries += [folder for external in subject.externals for folder in external.lib_dirs]
    if subject.runs_hooks_at_activation:
        entries += _assigned_by_hooks(subject)
    known = [entry for entry in entries if entry.startswith("/") and "$" not in entry]
    return LibraryPath(tuple(dict.fromkeys(known)), len(known) < len(entries))


def _assigned_by_hooks(subject: Subject) -> list[str]:
    entries: list[str] = []
    for hook in sorted(subject.path.glob("etc/conda/activate.d/*.sh")):
        with suppress(OSError):
            for value in _ASSIGNMENT.findall(hook.read_text(errors="replace")):
                added = re.sub(r"[\"';]", "", _OLD_VALUE.sub("", value))
                added = re.sub(
                    r"\$\{?CONDA_PREFIX\b\}?", lambda _: subject.record.runtime_prefix, added
                )
                entries += filter(None, added.split(":"))
    return entries
