"""A deployment: one variant's generations, the links to two of them, and their history."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count, takewhile
from pathlib import Path

from envbuild.errors import InstallFailed, abridge
from envbuild.install.manifest import OWNER_FILE, Manifest, is_ours
from envbuild.install.permissions import Modes
from envbuild.model.names import VariantName, module_name
from envbuild.model.stack import Stack
from envbuild.prefix import FORMAT, STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.directory_lock import DirectoryLock, directory_lock, is_locked
from envbuild.util.enums import StrEnum
from envbuild.util.files import (
    discard,
    first_unremovable,
    json_text,
    read_cached_json,
    remove,
    replacing,
    sweep,
    walk,
    write_file,
    write_symlink,
)

DIGEST_LENGTH = 12
_GENERATION = re.compile(rf"[0-9a-f]{{{DIGEST_LENGTH}}}(-\d+)?")
# What envbuild, Python and Numba add after the install. A killed Python leaves a numbered file.
_DERIVED = re.compile(
    rf"{re.escape(STATE_DIRECTORY)}/.*|(.*/)?__pycache__/[^/]+\.[^/]+\.(pyc(\.\d+)?|nb[ic])", re.S
)


class Slot(StrEnum):
    """The name of a link to a generation: `current` for all users, `staged` for testers."""

    CURRENT = "current"
    STAGED = "staged"


class Deployment:
    """The directory `<root>/<recipe>/<variant>`.

    Whoever changes it must hold its claim, which `claimed` takes.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe, self.variant = path.parent.name, path.name
        self.name = f"{self.recipe}/{self.variant}"
        self.link = path / Slot.CURRENT
        self._claim = path / ".claim"
        self._history = path / ".history.json"
        self._was_claimed = False

    @property
    def root(self) -> Path:
        return self.path.parent.parent

    def module_name(self, stack: Stack) -> str:
        """Return the name by which users load this deployment, under a stack's `module` key."""
        label = stack.target.label
        variant = VariantName.parse(self.variant, label) or VariantName.parse(self.variant)
        return module_name(stack.module, self.recipe, variant) if variant else self.name

    def claimed(self, reporter: Reporter) -> AbstractContextManager[DirectoryLock]:
        """Take the claim, waiting for any other command that has it."""
        # Tidying lists every generation, and `gc` takes the claim once for each.
        tidies, self._was_claimed = not self._was_claimed, True
        return directory_lock(
            self._claim,
            lambda owner: reporter.notice(f"waiting for {owner}, which is changing {self.path}"),
            tidies=tidies,
        )

    @property
    def is_busy(self) -> bool:
        """Whether some command holds the claim."""
        return is_locked(self._claim)

    @property
    def current(self) -> Path | None:
        return self.generation_in(Slot.CURRENT)

    @property
    def staged(self) -> Path | None:
        return self.generation_in(Slot.STAGED)

    def generation_in(self, slot: Slot) -> Path | None:
        """Return the generation that a slot's link names, whether or not it exists."""
        link = self.path / slot
        if not os.path.islink(link):
            return None
        return Path(os.path.normpath(self.path / os.readlink(link)))

    def generations(self) -> list[Path]:
        """Return the generations that this user may see, from the first published to the last."""
        order = {name: position for position, name in enumerate(self.history())}
        paths = (path for path in self._named_as_generations() if os.access(path, os.X_OK))
        return sorted(
            filter(is_ours, paths), key=lambda path: (order.get(path.name, -1), path.name)
        )

    def closed_directories(self) -> list[Path]:
        """Return the generations, or the deployment itself, that this user may not look into."""
        paths = (self.path, *self._named_as_generations())
        return [p for p in paths if os.path.isdir(p) and not os.access(p, os.R_OK | os.X_OK)]

    def _named_as_generations(self) -> list[Path]:
        names = os.listdir(self.path) if os.access(self.path, os.R_OK | os.X_OK) else []
        return [self.path / name for name in names if _GENERATION.fullmatch(name)]

    def history(self) -> dict[str, float]:
        """Map the name of each generation that was ever current to when it last was, in order."""
        with suppress(TypeError, ValueError):
            published = read_cached_json(self._history).get("published", [])
            return {name: float(at) for name, at in published}
        return {}

    def fallbacks(self) -> Collection[Path]:
        """Return the generations that `rollback` may go to, nearest first.

        It never returns to one that an earlier rollback has left.
        """
        current, usable = self.current, self.history().keys() - self._rejected()
        earlier = takewhile(lambda path: path != current, self.generations())
        nearest_first = [path for path in earlier if path.name in usable][::-1]
        return dict.fromkeys(nearest_first).keys()  # `gc` looks for each generation in it.

    def last_rolled_back_from(self) -> Path | None:
        """Return the generation that was published last, if a rollback has left it since."""
        last = next(reversed(self.history()), None)
        return self.path / last if last and last in self._rejected() else None

    def _rejected(self) -> set[str]:
        """Return the names of the generations that a rollback has left."""
        names = read_cached_json(self._history).get("rejected")
        return set(map(str, names)) if isinstance(names, list) else set()

    def undamaged_generation(
        self, *digests: str, known_undamaged: Collection[Path] = ()
    ) -> Prefix | None:
        """Find an undamaged generation with one of these digests, the current one for choice.

        The files of those in `known_undamaged` are not looked at again.
        """
        names = tuple(digest[:DIGEST_LENGTH] for digest in digests)
        candidates = [path for path in self.generations() if path.name.startswith(names)]
        for path in sorted(candidates, key=lambda p: (p != self.current, p != self.staged)):
            manifest = Manifest(Prefix(path))
            if manifest.digest in digests and (path in known_undamaged or manifest.is_undamaged()):
                return Prefix(path)
        return None

    def abandoned(self) -> Iterator[Path]:
        """Yield the generations that killed installs left. No job can have used these."""
        published = self.history()
        for path in self.generations():
            if (
                not Manifest(Prefix(path)).exists
                and path.name not in published
                and path not in (self.current, self.staged)
            ):
                yield path

    def new_generation(self, digest: str) -> Prefix:
        """Make an empty generation, after clearing away what killed installs left.

        If the digest's name is taken it gets a number, since a damaged generation may have jobs.
        """
        for link in (self.path / slot for slot in Slot):
            if os.path.lexists(link) and not link.is_symlink():
                raise InstallFailed(f"{link} is not envbuild's link", hint="move it out of the way")
        for path in list(self.abandoned()):
            if not first_unremovable(path):
                discard(path)
        sweep(self.path)
        names = (digest[:DIGEST_LENGTH] + (f"-{number}" if number else "") for number in count())
        path = next(self.path / name for name in names if not os.path.lexists(self.path / name))
        with replacing(path) as scratch:
            scratch.mkdir(0o700)
            (scratch / OWNER_FILE).parent.mkdir()
            (scratch / OWNER_FILE).touch()
        return Prefix(path)

    def publish(self, generation: Path, modes: Modes, *, is_rollback: bool = False) -> None:
        """Point `current` at a generation, in one step.

        The history is written first, since it keeps `gc` from a generation that jobs may use.
        """
        self._record_publication(generation, modes, is_rollback=is_rollback)
        write_symlink(self.link, generation.name)

    def stage(self, generation: Path) -> None:
        """Point `staged` at a generation."""
        write_symlink(self.path / Slot.STAGED, generation.name)

    def withdraw(self, slot: Slot, modes: Modes) -> None:
        """Remove a slot's link. Its generation stays."""
        if slot is Slot.CURRENT:
            self._record_publication(None, modes)
        (self.path / slot).unlink(missing_ok=True)

    def _record_publication(
        self, new: Path | None, modes: Modes, *, is_rollback: bool = False
    ) -> None:
        """Write into the history that `new`, or nothing, takes the current generation's place."""
        history, rejected = self.history(), self._rejected()
        for path in filter(None, [self.current, new]):
            if not is_rollback:  # A rollback keeps the order, so that the next goes further back.
                history.pop(path.name, None)
                rejected.discard(path.name)
            elif path != new:
                rejected.add(path.name)
            history[path.name] = time.time()
        history = {name: at for name, at in history.items() if (self.path / name).exists()}
        document = {"published": list(history.items()), "rejected": sorted(rejected & {*history})}
        write_file(self._history, json_text(document | {"format": FORMAT}))
        modes.share(self._history)

    def remove_if_unused(self) -> None:
        """Remove the directory if it has no generation.

        The caller must not hold the claim, which lives there.
        """
        with suppress(OSError):
            if set(os.listdir(self.path)) <= {self._history.name}:
                self._history.unlink(missing_ok=True)
                self.path.rmdir()
                self.path.parent.rmdir()


def deployments(
    root: Path, recipe: str = "*", reporter: Reporter | None = None
) -> list[Deployment]:
    """Return the root's deployments that have a generation, of one recipe or of all.

    The `reporter` is warned of what is left out because it is closed to this user.
    """
    found = []
    for folder in _folders(root, "[!.]*" if recipe == "*" else recipe):
        closed = [] if os.access(folder, os.R_OK | os.X_OK) else [folder]
        for deployment in map(Deployment, _folders(folder, "*")):
            if not deployment.path.is_symlink():
                closed += deployment.closed_directories()
                if deployment.generations():
                    found.append(deployment)
        if reporter and closed and folder.name != "lost+found":
            reporter.warning(f"passing over what you may not read: {abridge(map(str, closed), 3)}")
    return found


def _folders(parent: Path, pattern: str) -> list[Path]:
    return sorted(path for path in parent.glob(pattern) if os.path.isdir(path))


def hold_file(generation: Path) -> Path:
    """Return the file that marks a generation as held, which keeps it from `gc`.

    It lies beside the generation, which may be read-only or another admin's.
    """
    return generation.with_name(f".hold-{generation.name}.json")


def holder(generation: Path) -> str | None:
    """Say who holds a generation and since when, or return None if it is not held."""
    if not os.path.lexists(hold_file(generation)):
        return None
    facts = read_cached_json(hold_file(generation))
    return f"{facts.get('user', 'an admin')} since {str(facts.get('time', 'some time'))[:10]}"


def added_files(generation: Path) -> list[str]:
    """Return the files that people have put in a generation. An unfinished one has none."""
    prefix = Prefix(generation)
    try:
        installed = set(os.fsdecode((prefix.state / "files").read_bytes()).split("\0"))
    except FileNotFoundError:
        return []
    return sorted(
        path
        for path, entry in walk(generation)
        if not entry.is_dir(follow_symlinks=False)
        and path not in installed
        and not _DERIVED.fullmatch(path)
        and not (path.endswith(".pyc") and os.path.exists(generation / path[:-1]))
        and not (prefix.is_finished and prefix.was_changed_by_finishing(path))
    )


def remove_generation(generation: Path, kept: list[str]) -> None:
    """Remove a generation, but for the files in `kept`, which stay at their paths.

    It works on a full disk, since it needs no free block or inode.
    """
    if not kept:
        discard(generation)
        return
    folders = {str(folder) for path in kept for folder in Path(path).parents}
    staying, state = {*kept, *folders, STATE_DIRECTORY}, Prefix(generation).state
    for folder in (*(generation / name for name in sorted(folders)), state):
        if not os.access(folder, os.W_OK):
            folder.chmod(folder.stat().st_mode | 0o700)
    # Without this file it is never published again, and the next `gc` can finish the removal.
    with suppress(FileNotFoundError):
        (state / "seal.json").unlink()
    for name in folders:
        for path in (generation / name).iterdir():
            if str(path.relative_to(generation)) not in staying:
                remove(path)
    discard(state)
