"""Holds: an admin's word that `gc` must leave a generation."""

import os
import time
from pathlib import Path

from envbuild.install.permissions import Modes, user_name
from envbuild.publish.edits import Edit
from envbuild.publish.log import utc_time
from envbuild.util.files import json_text, read_cached_json

FORMAT = 1


def _file(generation: Path) -> Path:
    """Beside the generation, which may be read-only or another admin's."""
    return generation.with_name(f".hold-{generation.name}.json")


def holder(generation: Path) -> str | None:
    if not os.path.lexists(_file(generation)):
        return None
    facts = read_cached_json(_file(generation))
    return f"{facts.get('user', 'an admin')} since {str(facts.get('time', 'some time'))[:10]}"


def set_hold(generation: Path, modes: Modes, *, held: bool) -> None:
    facts = {"format": FORMAT, "user": user_name(os.getuid()), "time": utc_time(time.time())}
    Edit(_file(generation), generation.parent, modes, json_text(facts) if held else None).make()
