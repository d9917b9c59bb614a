"""A file's variables into a recipe's `activation.env`."""

from envbuild.importers.draft import Draft
from envbuild.importers.secrets import holds_secret
from envbuild.model.variables import is_settable, shell_only_form, with_braces

_NO_SECRET = "a recipe holds no secret: set it in your own shell"


def add_variable(draft: Draft, name: str, value: str) -> None:
    if not is_settable(name):
        draft.note(name, "dropped", "not every shell can set a variable of this name")
    elif holds_secret(name, value):
        draft.note(name, "dropped", _NO_SECRET)
    elif form := shell_only_form(value):
        draft.note(name, "dropped", f"a recipe cannot expand '{form}': write it with ${{NAME}}")
    else:
        draft.env[name] = with_braces(draft.without_secrets(value) if "://" in value else value)
        caveat = "; only ${NAME} expands there" if "$" in draft.env[name] else ""
        draft.note(name, "key", f"activation.env{caveat}")
