"""A layer's directory: its generations, and the fixed names that lead to the current one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.errors import BadInput, EnvbuildError
from envbuild.install.permissions import Modes
from envbuild.layers.carry_over import remove_except_unlocked
from envbuild.layers.requested import LayerRequest
from envbuild.lock.stored import SCRIPT_FILES
from envbuild.model.target import InstallSettings
from envbuild.model.usage import LAYER_USAGE, Use, remove_record, write_record
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.in_use import Users
from envbuild.publish.usage_records import usage_directory
from envbuild.report import Reporter
from envbuild.util.files import discard

# With these, DIR/bin/python works in an editor that activates nothing.
_FIXED_NAMES = (*SCRIPT_FILES, "bin", "lib", "pyvenv.cfg", "conda-meta")


class Layer:
    """The directory that a user names in `extend`.

    Each change makes a new generation in it, so a failure leaves the current one as it was.
    """

    def __init__(self, path: Path) -> None:
        is_inside = (path.parent / LAYER_USAGE).is_dir() and (path / "activate.sh").exists()
        self.path = _as_first_named(path.parent if is_inside else path)
        self.deployment = Deployment(self.path)
        self.usage = self.path / LAYER_USAGE

    @property
    def current(self) -> Prefix | None:
        path = self.deployment.current if self.usage.is_dir() else None
        return Prefix(path) if path else None

    @contextmanager
    def claimed(self, reporter: Reporter) -> Iterator[None]:
        """Make the directory and hold its lock. If no generation comes of it, remove it again."""
        if not self.usage.is_dir() and (self.path.is_file() or self._contents()):
            raise BadInput(
                f"{self.path} is not a layer, and is not empty",
                hint=f"name a new directory, such as {self.path / 'env'}",
            )
        made = [path for path in (self.path, *self.path.parents) if not os.path.lexists(path)]
        try:
            with self.deployment.claimed(reporter):
                self.usage.mkdir(exist_ok=True)
                try:
                    yield
                finally:
                    if not self._contents():
                        discard(self.usage)
        finally:
            with suppress(OSError):
                for path in made:
                    path.rmdir()

    def _contents(self) -> list[str]:
        """Return the directory's names, less those of an `extend` that has made nothing yet."""
        names = os.listdir(self.path) if self.path.is_dir() else []
        return [name for name in names if not name.startswith((LAYER_USAGE, ".claim"))]

    def register(self, base: Path) -> bool:
        """Tell the base's `gc` of this layer. Return whether the site keeps such records."""
        return write_record(usage_directory(base), base, Use.LAYER, str(self.path))

    @contextmanager
    def new_generation(self, digest: str, base: Path) -> Iterator[Prefix]:
        """Yield an empty generation, and make it current if the block succeeds.

        The base's `gc` is told first, so that it cannot remove the base meanwhile.
        """
        self.register(base)
        prefix = None
        try:
            prefix = self.deployment.new_generation(digest)
            yield prefix
            for name in _FIXED_NAMES:
                if not os.path.lexists(self.path / name):
                    (self.path / name).symlink_to(f"{Slot.CURRENT}/{name}")
            self.deployment.publish(prefix.path, Modes(InstallSettings()))
        except BaseException:
            if prefix and prefix.path != self.deployment.current:
                discard(prefix.path)
            if base not in map(_base_of, self.deployment.generations()):
                self._release(base)
            raise

    def tidy(self, reporter: Reporter, previous: Prefix | None) -> None:
        """Remove the generations that nothing uses, and release the bases that only they needed.

        An idle shell leaves no trace, so the `previous` generation stays.
        """
        users, bases, needed = Users(reporter), set(), set()
        active = os.environ.get("ENVBUILD_PREFIX")
        for path in self.deployment.generations():
            bases.add(base := _base_of(path))
            if path == self.deployment.current or any(
                users.reasons_to_spare(path, str(self.usage))
            ):
                needed.add(base)
            elif str(path) != active and not (previous and path == previous.path):
                self._remove(reporter, path)
        for base in filter(None, bases - needed):
            self._release(base)
        users.records.remove_outdated()

    def _remove(self, reporter: Reporter, path: Path) -> None:
        """Remove a generation, except for the owner's files.

        One that holds a project stays whole.
        """
        current = self.current
        if current is None or path.name not in self.deployment.history():  # Nobody ever had it.
            discard(path)
            return
        projects = (
            Path(os.path.realpath(each.path)) for each in LayerRequest.read(current).editables
        )
        if not any(project.is_relative_to(os.path.realpath(path)) for project in projects):
            remove_except_unlocked(reporter, Prefix(path), current)

    def _release(self, base: Path) -> None:
        remove_record(usage_directory(base), base, Use.LAYER, str(self.path))


def _as_first_named(path: Path) -> Path:
    """Return the path at which a layer was made, if that still leads to it.

    Usage records and kernels know a layer by one path, whichever link leads to it today.
    """
    with suppress(EnvbuildError, OSError):
        first = Path(Prefix(path / Slot.CURRENT).record.runtime_prefix).parent
        if first.samefile(path):
            return first
    return path


def _base_of(generation: Path) -> Path | None:
    with suppress(EnvbuildError):
        return Path(LayerRequest.read(Prefix(generation)).base)
    return None
