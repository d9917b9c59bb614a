"""The root's two records of what admins have done: its log, and the locks that they withdrew.

The log has one JSON object a line. A withdrawal keeps `sync` from bringing back a lock that was
rolled back from or retired. It lies in the root, since `gc` may remove the whole deployment.
"""

import json
import os
import re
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
from envbuild.publish.edits import Edit, Placement
from envbuild.util.enums import StrEnum
from envbuild.util.files import json_text, read_versioned_json
from envbuild.util.records import decode, reading

_LOG_FILE = "log.jsonl"
_LOG_FORMAT = 1
_WITHDRAWALS_FILE = ".withdrawn.json"
_WITHDRAWALS_FORMAT = 1


class LogEvent(StrEnum):
    PUBLISH = "publish"
    STAGE = "stage"
    ROLLBACK = "rollback"
    RETIRE = "retire"
    MODULES = "modules"


def log_events(
    root: Path,
    workspace: Path,
    events: Sequence[tuple[LogEvent, Placement]],
    *,
    in_place: bool = False,
) -> None:
    """Add events to the log. The file is replaced, so that any admin can write it.

    With `in_place` it is appended to, which takes less room.
    """
    if not events:
        return
    commit, is_modified = _checkout(workspace)
    common = {
        "format": _LOG_FORMAT,
        "time": utc_time(time.time()),
        "user": user_name(os.getuid()),
        "sudo_user": os.environ.get("SUDO_USER"),
        "host": os.uname().nodename,
        "commit": commit,
        "modified": is_modified,
    }
    path = root / _LOG_FILE
    lines = path.read_text("utf-8", "surrogateescape").splitlines() if path.exists() else []
    for event, placement in events:
        deployment = placement.deployment
        replaced = deployment.generation_in(placement.slot) if placement.moves_link else None
        facts = {
            "action": event.value,
            "recipe": deployment.recipe,
            "variant": deployment.variant,
            "module": placement.module,
            "generation": placement.generation and placement.generation.name,
            "replaced": replaced and replaced.name,
        }
        lines.append(json.dumps(common | facts))
    if in_place:
        with path.open("a") as file:
            file.write("\n".join([*lines[-len(events) :], ""]))
    else:
        events[0][1].tree_edit(path, text="\n".join([*lines, ""])).make()


def utc_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _checkout(workspace: Path) -> tuple[str | None, bool]:
    """Return the workspace's commit, and whether its recipes or locks differ from that."""
    from envbuild.util.processes import run_program

    if not any(os.path.lexists(folder / ".git") for folder in (workspace, *workspace.parents)):
        return None, False
    status = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--"]
    with suppress(OSError):
        said = run_program([*status, "locks", "recipes"], cwd=workspace, timeout=60).stdout
        if commit := re.search(r"^# branch\.oid (\w+)$", said, re.M):
            return commit[1], any(not line.startswith("#") for line in said.splitlines())
    return None, False


class Withdrawal(NamedTuple):
    """Who withdrew which locks of one deployment.

    `how` is "rolled back" or "retired", and `locks` are the sha256 of their package lists.
    """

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
    file = root / _WITHDRAWALS_FILE
    if not os.path.exists(file):
        return {}
    document = read_versioned_json(file, _WITHDRAWALS_FORMAT)
    with reading(Place(str(file)), "restore it, or remove it to let `sync` publish every lock"):
        return decode(dict[str, Withdrawal], document["stacks"])


def withdrawal_edits(
    root: Path, locks: Path, placements: Sequence[Placement], new: Withdrawal | None
) -> list[Edit]:
    """Return the edit that records `new` for the placements' deployments.

    Without one, it drops the withdrawals that publishing these placements ends.
    """
    old = read_withdrawals(root)
    stacks = dict(old)
    for placement in placements:
        name = placement.deployment.name
        if new:
            earlier = stacks[name].locks if name in stacks else ()
            stacks[name] = new._replace(locks=tuple(sorted({*earlier, *new.locks})))
        elif name in stacks and _ends(stacks[name], placement, locks):
            del stacks[name]
    if stacks == old:
        return []
    stored: dict[str, Any] = {name: each._asdict() for name, each in stacks.items()}
    text = json_text({"format": _WITHDRAWALS_FORMAT, "stacks": stored}) if stacks else None
    return [placements[0].tree_edit(root / _WITHDRAWALS_FILE, text=text)]


def _ends(withdrawn: Withdrawal, placement: Placement, locks: Path) -> bool:
    """Whether publishing a placement ends a withdrawal.

    Publishing an older generation by its path does not bring back the lock under `locks`.
    """
    if placement.slot is not Slot.CURRENT or not placement.generation or not placement.moves_link:
        return False
    published = _lock_in(Prefix(placement.generation).state)
    wanted = _lock_in(locks / placement.deployment.name)
    if wanted is None:
        return published in withdrawn.locks
    return wanted == published or wanted not in withdrawn.locks
