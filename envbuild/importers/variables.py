"""A file's variables into a recipe's `activation.env`."""

import re

from envbuild.importers.draft import Draft
from envbuild.model.variables import is_settable

_SECRET_NAME = re.compile(
    r"(^|_)(PASSWORD|PASSWD|PASS|TOKEN|SECRET|(API|ACCESS|SECRET)_?KEY)$", re.I
)


def add_variable(draft: Draft, name: str, value: str) -> None:
    if not is_settable(name):
        draft.note(name, "dropped", "not every shell can set a variable of this name")
    elif _SECRET_NAME.search(name):
        draft.note(name, "dropped", "a recipe holds no secret: set it in your own shell")
    else:
        draft.env[name] = draft.without_secrets(value) if "://" in value else value
        caveat = "; only ${NAME} expands there" if "$" in value else ""
        draft.note(name, "key", f"activation.env{caveat}")
