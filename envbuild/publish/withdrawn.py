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
    locks = []
    for directory in directories:
        with suppress(BadInput):
            locks.append(StoredLock.read(directory).sha256)
    return Withdrawal(how, user_name(os.getuid()), utc_time(time.time()), tuple(locks))


def read_withdrawals(root: Path) -> dict[str, Withdrawal]:
    """Return the withdrawal that holds for each deployment, by its name."""
    file = root / _FILE
    if not os.path.exists(file):
        return {}
    document = read_versioned_json(file, FORMAT)
    with reading(Place(str(file)), "restore it, or remove it to let `sync` publish every lock"):
        return decode(dict[str, Withdrawal], document["stacks"])


def record_edits(root: Path, entries: Sequence[Entry], new: Withdrawal | None) -> list[Edit]:
    """Return the edit that adds `new` for the entries, or without it, ends theirs by publishing."""
    old = read_withdrawals(root)
    stacks = dict(old)
    for entry in entries:
        name = entry.deployment.name
        if new:
            earlier = stacks[name].locks if name in stacks else ()
            stacks[name] = new._replace(locks=tuple(sorted({*earlier, *new.locks})))
        elif entry.slot is Slot.CURRENT and entry.generation and entry.moves_link:
            stacks.pop(name, None)
    if stacks == old:
        return []
    stored: dict[str, Any] = {name: each._asdict() for name, each in stacks.items()}
    text = json_text({"format": FORMAT, "stacks": stored}) if stacks else None
    return [entries[0].tree_edit(root / _FILE, text=text)]
