"""Unpacking wheels, for any Python and architecture, with nothing resolved and nothing run."""

import os
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import RecordEntry
from installer.utils import Scheme

from envbuild.errors import InstallFailed
from envbuild.install.python_layout import PythonLayout, python_layout
from envbuild.install.wheel_source import LenientWheel
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, replacing

# Takes the file's path in the environment and its new content. Says whether to put it there.
Judge = Callable[[str, Path], bool]
_UNREADABLE = (
    InstallerError,
    zipfile.BadZipFile,
    zlib.error,
    ValueError,
    KeyError,
    TypeError,
    AssertionError,
)


class _Destination(SchemeDictionaryDestination):
    root: Path
    judge: Judge

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        target = Path(os.path.normpath(Path(self.scheme_dict[scheme], path)))
        if not target.parent.resolve().is_relative_to(self.root.resolve()):
            raise ValueError(f"'{path}' leads outside the environment")
        if not os.path.lexists(target):
            entry = super().write_to_fs(scheme, path, stream, is_executable)
            self.judge(str(target.relative_to(self.root)), target)
            return entry
        # Writing into an existing file would write through its hard link into the cache.
        with replacing(target) as scratch:
            beside = os.path.join(os.path.dirname(path), scratch.name)
            entry = super().write_to_fs(scheme, beside, stream, is_executable)
            if not self.judge(str(target.relative_to(self.root)), scratch):
                scratch.unlink()
                os.link(target, scratch, follow_symlinks=False)
        return RecordEntry(path, entry.hash_, entry.size)


def install_wheel(reporter: Reporter, lock: Lock, prefix: Prefix, name: str, wheel: Path) -> None:
    """A file of conda's is kept, and recorded as a clash if the wheel's differs."""
    record = prefix.record

    def judge(path: str, content: Path) -> bool:
        digest, existing = hash_file(content), prefix.path / path
        if content == existing or path in record.pip_files:
            other, earlier = record.pip_files.get(path, (name, digest))
            if earlier != digest and other != name:
                reporter.warning(f"the wheel {name} overwrites files of the wheel {other}")
            record.pip_files[path] = (name, digest)
            return True
        if not existing.is_file() or hash_file(existing) != digest:
            record.pip_clashes[path] = name
        return False

    if not unpack_wheel(wheel, prefix.path, python_layout(lock, prefix), judge):
        reporter.warning(
            f"{wheel.name} has a malformed RECORD, so its files were taken as they are"
        )


def unpack_wheel(wheel: Path, root: Path, layout: PythonLayout, judge: Judge) -> bool:
    """Returns whether the wheel's own RECORD was well formed."""
    folders = {"purelib": layout.library, "platlib": layout.library, "scripts": "bin", "data": "."}
    folders["headers"] = f"{layout.headers}/{canonical_name(wheel.name.partition('-')[0])}"
    schemes = {scheme: str(root / folder) for scheme, folder in folders.items()}
    destination = _Destination(schemes, layout.interpreter, "posix")
    destination.root, destination.judge = root, judge
    try:
        with zipfile.ZipFile(wheel) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns of each .pyc file that it leaves out.
            source = LenientWheel(archive)
            source.python = layout.interpreter
            installer.install(source, destination, {"INSTALLER": b"envbuild\n"})
            return source.has_sound_record
    except _UNREADABLE as error:
        raise InstallFailed(f"cannot install {wheel.name}: {error}") from None
