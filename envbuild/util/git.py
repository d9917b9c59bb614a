"""Reading files as a git repository has them, and the conflict markers that git leaves."""

import re
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Place, last_lines

_CONFLICT = re.compile(
    r"^<{7}(?: [^\n]*)?\n(.*?)(?:^\|{7}(?: [^\n]*)?\n.*?)?^={7}\n(.*?)^>{7}(?: [^\n]*)?(?:\n|\Z)",
    re.M | re.S,
)


class UnresolvedConflict(BadInput):
    """A file still holds git's conflict markers."""


class MergeRevisions(NamedTuple):
    base: str
    ours: str
    theirs: str


def has_conflict(text: str) -> bool:
    return "<<<<<<<" in text and bool(_CONFLICT.search(text))


def refuse_conflict(text: str, file: Path) -> None:
    if marker := re.search(r"^(<{7}|>{7})( |$)", text, re.M):
        place = Place(str(file), text.count("\n", 0, marker.start()) + 1)
        raise UnresolvedConflict("it holds a merge conflict", place=place, hint="keep one side")


def conflict_sides(text: str) -> tuple[str, str]:
    """Return the text with every conflict settled for our side, and for theirs."""
    return _CONFLICT.sub(r"\1", text), _CONFLICT.sub(r"\2", text)


def is_lfs_pointer(text: str) -> bool:
    """Return whether this is the stub that Git LFS leaves in place of a file."""
    return bool(re.match(r"version \S+\noid sha256:\w+\nsize \d+\n", text))


class Repository:
    """A git repository. Paths start at `directory`, which may lie anywhere in the working tree."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def commit(self, revision: str) -> str:
        """Return the hash of the commit that a revision names."""
        found = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return found.strip()

    def files(self, commit: str, folder: str) -> list[str]:
        """Return the paths below `folder` in a commit."""
        listed = self._git("ls-tree", "-r", "-z", "--name-only", commit, "--", folder)
        return listed.split("\0")[:-1]

    def read(self, commit: str, path: str) -> str:
        """Return a file of a commit as a checkout would have it, so with Git LFS's content."""
        return self._git("cat-file", "--filters", f"{commit}:./{path}").replace("\r\n", "\n")

    def unfinished_merge(self) -> MergeRevisions | None:
        """Return the commits of a merge, rebase or cherry-pick that stopped at a conflict."""
        for head in ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD"):
            try:
                theirs = self.commit(head)
                is_merge = head == "MERGE_HEAD"
                base = self._git("merge-base", "HEAD", theirs) if is_merge else f"{theirs}^"
                return MergeRevisions(self.commit(base.strip()), self.commit("HEAD"), theirs)
            except BadInput:
                continue
        return None

    def _git(self, *arguments: str) -> str:
        from envbuild.util.processes import run_program

        try:
            done = run_program(["git", *arguments], cwd=self._directory)
        except FileNotFoundError:
            raise BadInput("git is needed, and is not on PATH") from None
        if not done.succeeded:
            raise BadInput(f"git could not read {arguments[-1]}:\n{last_lines(done.stderr, 3)}")
        return done.stdout
