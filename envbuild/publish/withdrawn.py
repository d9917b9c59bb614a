"""The locks that an admin has rolled back from or retired, which `sync` must not bring back.

The record lies in the root, since `gc` may remove the generations and their whole directory.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import BadInput, Place
from envbuild.install.permissions import user_name
from envbuild.lock.stored import StoredLock
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Slot
from envbuild.publish.edits import Edit
from envbuild.publish.entries import Entry
from envbuild.publish.log import utc_time
from envbuild.util.files import json_text, read_versioned_json
from envbuild.util.records import decode, reading

FORMAT = 1
_FILE = ".withdrawn.json"


class Withdrawal(NamedTuple):
    """`how` is "rolled back" or "retired", and `locks` are the sha256 of their package lists."""

    how: str
    user: str
    time: str
    locks: tuple[str, ...]

    def __str__(self) -> str:
        return f"it was {self.how} by {self.user} on {self.time[:10]}"


def withdrawal(how: str, directories: Iterable[Path]) -> Withdrawal:
    """Return this user's withdrawal of the locks in those of `directories` that hold one."""
    locks = tuple(filter(None, map(_lock_in, directories)))
    return Withdrawal(how, user_name(os.getuid()), utc_time(time.time()), locks)


def _lock_in(directory: Path) -> str | None:
    with suppress(BadInput):
        return StoredLock.read(directory).sha256
    return None


def read_withdrawals(root: Path) -> dict[str, Withdrawal]:
    """Return the withdrawal that holds for each deployment, by its name."""
    file = root / _FILE
    if not os.path.exists(file):
        return {}
    document = read_versioned_json(file, FORMAT)
    with reading(Place(str(file)), "restore it, or remove it to let `sync` publish every lock"):
        return decode(dict[str, Withdrawal], document["stacks"])


def record_edits(
    root: Path, locks: Path, entries: Sequence[Entry], new: Withdrawal | None
) -> list[Edit]:
    """Return the edit that adds `new` for the entries, or without it, ends theirs by publishing."""
    old = read_withdrawals(root)
    stacks = dict(old)
    for entry in entries:
        name = entry.deployment.name
        if new:
            earlier = stacks[name].locks if name in stacks else ()
            stacks[name] = new._replace(locks=tuple(sorted({*earlier, *new.locks})))
        elif name in stacks and _ends(stacks[name], entry, locks):
            del stacks[name]
    if stacks == old:
        return []
    stored: dict[str, Any] = {name: each._asdict() for name, each in stacks.items()}
    text = json_text({"format": FORMAT, "stacks": stored}) if stacks else None
    return [entries[0].tree_edit(root / _FILE, text=text)]


def _ends(withdrawn: Withdrawal, entry: Entry, locks: Path) -> bool:
    """Publishing an older generation by its path does not bring back the lock under `locks`."""
    if entry.slot is not Slot.CURRENT or not entry.generation or not entry.moves_link:
        return False
    published = _lock_in(Prefix(entry.generation).state)
    wanted = _lock_in(locks / entry.deployment.name)
    if wanted is None:
        return published in withdrawn.locks
    return wanted == published or wanted not in withdrawn.locks
