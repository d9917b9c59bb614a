"""The root's log of who published, staged, rolled back or retired what: one JSON object a line."""

import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from envbuild.install.permissions import user_name
from envbuild.publish.entries import Entry
from envbuild.util.enums import StrEnum

FORMAT = 1
LOG_FILE = "log.jsonl"


class Event(StrEnum):
    PUBLISH = "publish"
    STAGE = "stage"
    ROLLBACK = "rollback"
    RETIRE = "retire"
    MODULES = "modules"


def log_events(
    root: Path, workspace: Path, events: Sequence[tuple[Event, Entry]], *, in_place: bool = False
) -> None:
    """Add the events. Unless `in_place`, the file is replaced, so that any admin can write it."""
    if not events:
        return
    commit, is_modified = _checkout(workspace)
    common = {
        "format": FORMAT,
        "time": utc_time(time.time()),
        "user": user_name(os.getuid()),
        "sudo_user": os.environ.get("SUDO_USER"),
        "host": os.uname().nodename,
        "commit": commit,
        "modified": is_modified,
    }
    path = root / LOG_FILE
    lines = path.read_text("utf-8", "surrogateescape").splitlines() if path.exists() else []
    for event, entry in events:
        deployment = entry.deployment
        replaced = deployment.generation_in(entry.slot) if entry.moves_link else None
        facts = {
            "action": event.value,
            "recipe": deployment.recipe,
            "variant": deployment.variant,
            "module": entry.module,
            "generation": entry.generation and entry.generation.name,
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
    """The workspace's commit, and whether its recipes or locks differ from that."""
    from envbuild.util.processes import run_program

    if not any(os.path.lexists(folder / ".git") for folder in (workspace, *workspace.parents)):
        return None, False
    status = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--"]
    with suppress(OSError):
        said = run_program([*status, "locks", "recipes"], cwd=workspace, timeout=60).stdout
        if commit := re.search(r"^# branch\.oid (\w+)$", said, re.M):
            return commit[1], any(not line.startswith("#") for line in said.splitlines())
    return None, False
