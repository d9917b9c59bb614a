"""The generations of one variant, and the `current` link that publishes one of them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count, takewhile
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.install.permissions import Modes
from envbuild.install.seal import OWNER_FILE, Seal, is_ours
from envbuild.prefix import FORMAT, Prefix
from envbuild.report import Reporter
from envbuild.util.directory_lock import DirectoryLock, directory_lock, is_locked
from envbuild.util.files import (
    discard,
    json_text,
    read_cached_json,
    replacing,
    sweep,
    write_file,
    write_symlink,
)

DIGEST_LENGTH = 12
_GENERATION = re.compile(rf"[0-9a-f]{{{DIGEST_LENGTH}}}(-\d+)?")


class Deployment:
    """`envs/<recipe>/<variant>`. Whoever changes it holds its claim."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.link = path / "current"
        self._claim = path / ".claim"
        self._history = path / ".history.json"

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
        return (
            Path(os.path.normpath(self.path / os.readlink(self.link)))
            if self.link.is_symlink()
            else None
        )

    def generations(self) -> list[Path]:
        """Those that envbuild made, from the first published to the last."""
        order = {name: position for position, name in enumerate(self.history())}
        names = os.listdir(self.path) if self.path.is_dir() else []
        paths = [self.path / name for name in names if _GENERATION.fullmatch(name)]
        return sorted(
            filter(is_ours, paths), key=lambda path: (order.get(path.name, -1), path.name)
        )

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

    def _rejected(self) -> set[str]:
        names = read_cached_json(self._history).get("rejected")
        return set(map(str, names)) if isinstance(names, list) else set()

    def whole_generation(self, digest: str) -> Prefix | None:
        candidates = [
            path for path in self.generations() if path.name.startswith(digest[:DIGEST_LENGTH])
        ]
        for path in sorted(candidates, key=lambda path: path != self.current):
            if (seal := Seal(Prefix(path))).digest == digest and seal.is_whole():
                return Prefix(path)
        return None

    def abandoned(self) -> Iterator[Path]:
        """What killed installs left. No job can have used these."""
        published = self.history()
        for path in self.generations():
            if (
                not Seal(Prefix(path)).exists
                and path.name not in published
                and path != self.current
            ):
                yield path

    def new_generation(self, digest: str) -> Prefix:
        """A damaged generation may have jobs on it, so its successor goes beside it."""
        if os.path.lexists(self.link) and not self.link.is_symlink():
            raise InstallFailed(
                f"{self.link} is not envbuild's link", hint="move it out of the way"
            )
        for path in list(self.abandoned()):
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
        history, rejected = self.history(), self._rejected()
        for path in filter(None, (self.current, generation)):
            if not is_rollback:  # A rollback keeps the order, so that the next goes further back.
                history.pop(path.name, None)
                rejected.discard(path.name)
            elif path != generation:
                rejected.add(path.name)
            history[path.name] = time.time()
        history = {name: at for name, at in history.items() if (self.path / name).exists()}
        document = {"published": list(history.items()), "rejected": sorted(rejected & {*history})}
        write_file(self._history, json_text(document | {"format": FORMAT}))
        modes.share(self._history)
        write_symlink(self.link, generation.name)


def deployments(root: Path, recipe: str = "*") -> list[Deployment]:
    paths = sorted(root.glob(f"{recipe}/*/"))
    return [
        deployment
        for path in paths
        if not path.is_symlink() and (deployment := Deployment(path)).generations()
    ]
