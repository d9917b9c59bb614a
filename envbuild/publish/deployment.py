"""The generations of one variant, and the links that publish or stage one of them."""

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
from envbuild.prefix import FORMAT, Prefix
from envbuild.report import Reporter
from envbuild.util.directory_lock import DirectoryLock, directory_lock, is_locked
from envbuild.util.enums import StrEnum
from envbuild.util.files import (
    discard,
    first_unremovable,
    json_text,
    read_cached_json,
    replacing,
    sweep,
    write_file,
    write_symlink,
)

DIGEST_LENGTH = 12
_GENERATION = re.compile(rf"[0-9a-f]{{{DIGEST_LENGTH}}}(-\d+)?")


class Slot(StrEnum):
    """A link to a generation: for all users, or for testers."""

    CURRENT = "current"
    STAGED = "staged"


class Deployment:
    """`envs/<recipe>/<variant>`. Whoever changes it holds its claim."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe, self.variant = path.parent.name, path.name
        self.name = f"{self.recipe}/{self.variant}"
        self.link = path / Slot.CURRENT
        self._claim = path / ".claim"
        self._history = path / ".history.json"

    @property
    def root(self) -> Path:
        return self.path.parent.parent

    def locked(self, reporter: Reporter) -> AbstractContextManager[DirectoryLock]:
        return directory_lock(
            self._claim,
            lambda owner: reporter.notice(f"waiting for {owner}, which is changing {self.path}"),
        )

    @property
    def is_busy(self) -> bool:
        return is_locked(self._claim)

    @property
    def current(self) -> Path | None:
        return self.generation_in(Slot.CURRENT)

    @property
    def staged(self) -> Path | None:
        return self.generation_in(Slot.STAGED)

    def generation_in(self, slot: Slot) -> Path | None:
        link = self.path / slot
        if not os.path.islink(link):
            return None
        return Path(os.path.normpath(self.path / os.readlink(link)))

    def generations(self) -> list[Path]:
        """Those that envbuild made and this user may see, from the first published to the last."""
        order = {name: position for position, name in enumerate(self.history())}
        paths = (path for path in self._named_as_generations() if os.access(path, os.X_OK))
        return sorted(
            filter(is_ours, paths), key=lambda path: (order.get(path.name, -1), path.name)
        )

    def closed_directories(self) -> list[Path]:
        """What this user may not look into."""
        paths = (self.path, *self._named_as_generations())
        return [p for p in paths if os.path.isdir(p) and not os.access(p, os.R_OK | os.X_OK)]

    def _named_as_generations(self) -> list[Path]:
        names = os.listdir(self.path) if os.access(self.path, os.R_OK | os.X_OK) else []
        return [self.path / name for name in names if _GENERATION.fullmatch(name)]

    def history(self) -> dict[str, float]:
        """Each generation that was ever published, to the last moment known of that."""
        with suppress(TypeError, ValueError):
            return {
                name: float(at) for name, at in read_cached_json(self._history).get("published", [])
            }
        return {}

    def fallbacks(self) -> list[Path]:
        """Where `rollback` goes, nearest first. It never returns to one that it left."""
        current, usable = self.current, self.history().keys() - self._rejected()
        earlier = takewhile(lambda path: path != current, self.generations())
        return [path for path in earlier if path.name in usable][::-1]

    def last_rolled_back_from(self) -> Path | None:
        """Return the generation that was published last, if a rollback has left it since."""
        last = next(reversed(self.history()), None)
        return self.path / last if last and last in self._rejected() else None

    def _rejected(self) -> set[str]:
        names = read_cached_json(self._history).get("rejected")
        return set(map(str, names)) if isinstance(names, list) else set()

    def whole_generation(self, *digests: str, known_whole: Collection[Path] = ()) -> Prefix | None:
        names = tuple(digest[:DIGEST_LENGTH] for digest in digests)
        candidates = [path for path in self.generations() if path.name.startswith(names)]
        for path in sorted(candidates, key=lambda p: (p != self.current, p != self.staged)):
            seal = Manifest(Prefix(path))
            if seal.digest in digests and (path in known_whole or seal.is_whole()):
                return Prefix(path)
        return None

    def abandoned(self) -> Iterator[Path]:
        """What killed installs left. No job can have used these."""
        published = self.history()
        for path in self.generations():
            if (
                not Manifest(Prefix(path)).exists
                and path.name not in published
                and path not in (self.current, self.staged)
            ):
                yield path

    def new_generation(self, digest: str) -> Prefix:
        """A damaged generation may have jobs on it, so its successor goes beside it."""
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
        """The history goes first: it is what keeps `gc` from a generation that jobs may use."""
        self._note_published([self.current, generation], modes, is_rollback=is_rollback)
        write_symlink(self.link, generation.name)

    def stage(self, generation: Path) -> None:
        write_symlink(self.path / Slot.STAGED, generation.name)

    def withdraw(self, slot: Slot, modes: Modes) -> None:
        if slot is Slot.CURRENT:
            self._note_published([self.current], modes)
        (self.path / slot).unlink(missing_ok=True)

    def _note_published(
        self, paths: list[Path | None], modes: Modes, *, is_rollback: bool = False
    ) -> None:
        history, rejected = self.history(), self._rejected()
        for path in filter(None, paths):
            if not is_rollback:  # A rollback keeps the order, so that the next goes further back.
                history.pop(path.name, None)
                rejected.discard(path.name)
            elif path != paths[-1]:
                rejected.add(path.name)
            history[path.name] = time.time()
        history = {name: at for name, at in history.items() if (self.path / name).exists()}
        document = {"published": list(history.items()), "rejected": sorted(rejected & {*history})}
        write_file(self._history, json_text(document | {"format": FORMAT}))
        modes.share(self._history)

    def remove_if_unused(self) -> None:
        """Once no generation is left. Call it without the claim, which keeps the directory."""
        with suppress(OSError):
            if set(os.listdir(self.path)) <= {self._history.name}:
                self._history.unlink(missing_ok=True)
                self.path.rmdir()
                self.path.parent.rmdir()


def deployments(
    root: Path, recipe: str = "*", reporter: Reporter | None = None
) -> list[Deployment]:
    """The `reporter` hears of what is left out because it is closed to this user."""
    found = []
    for folder in _folders(root, "[!.]*" if recipe == "*" else recipe):
        closed = [] if os.access(folder, os.R_OK | os.X_OK) else [folder]
        for deployment in map(Deployment, _folders(folder, "*")):
            if not deployment.path.is_symlink():
                closed += deployment.closed_directories()
                found += [deployment] if deployment.generations() else []
        if reporter and closed and folder.name != "lost+found":
            reporter.warning(f"passing over what you may not read: {abridge(map(str, closed), 3)}")
    return found


def _folders(parent: Path, pattern: str) -> list[Path]:
    return sorted(path for path in parent.glob(pattern) if os.path.isdir(path))
