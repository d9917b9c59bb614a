"""`envbuild diff`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, Mode, Request
from envbuild.cli.shared_arguments import VARIANT
from envbuild.cli.views.changes import show_changes, show_changes_as_markdown, show_lock_diffs
from envbuild.errors import BadInput

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.operations.diff import LockDiff

_OWN = ("locks", "git", "markdown")


def _two_locks(request: Request) -> list[Change]:
    if len(locks := request.options.get("locks", ())) != 2:
        raise BadInput("give two locks, or --git REV", hint="see `envbuild diff --help`")
    return request.workspace.diff(locks[0], locks[1], **request.options_except(*_OWN))


def _since_revision(request: Request) -> list[LockDiff]:
    revision, recipes = request.options["git"], request.options.get("locks", ())
    return request.workspace.diff_git(revision, *recipes, **request.options_except(*_OWN))


COMMAND = Command(
    summary="show what changed between two locks, or since a git revision",
    example="diff --git origin/main --markdown",
    arguments=[
        value(
            "locks",
            "LOCK",
            "the earlier lock or environment, then the later; with --git, any recipes",
            nargs="*",
            complete=recipe_names,
        ),
        *VARIANT,
        value("--git", "REV", "compare the workspace's locks with those of this revision"),
        switch("--markdown", "write it for a merge request"),
    ],
    call=_two_locks,
    view=show_changes,
    key="changes",
    modes=[
        Mode(
            when=lambda request: request.options.keys() >= {"git", "markdown"},
            call=_since_revision,
            view=partial(show_lock_diffs, as_markdown=True),
            key="locks",
        ),
        Mode(
            when=lambda request: "git" in request.options,
            call=_since_revision,
            view=partial(show_lock_diffs, as_markdown=False),
            key="locks",
        ),
        Mode(
            when=lambda request: "markdown" in request.options,
            call=_two_locks,
            view=show_changes_as_markdown,
            key="changes",
        ),
    ],
    rank=70,
)
