"""A built wheel in the cache, with its log. It holds no path of the prefix that built it."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.install.build.relocate import BuiltIn, Holes, with_prefix, without_prefix
from envbuild.util.files import hash_file, json_text, read_cached_json, replacing, write_file
from envbuild.util.records import Schema, UnknownKey, decode
from envbuild.util.sharing import share_like_parent

FORMAT = 1


class _Note(NamedTuple):
    format: int
    filename: str
    sha256: str
    holes: Holes


class CachedBuild:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.log = directory / "build.log"
        self._note = directory / "wheel.json"

    def wheel_for(self, prefix: str, scratch: Path) -> Path | None:
        """The wheel as that prefix needs it, or None if it is absent, damaged or has no room."""
        try:
            note = decode(_Note, read_cached_json(self._note))
            wheel = self.directory / Path(note.filename).name
            is_sound = note.format == FORMAT and hash_file(wheel) == note.sha256
        except (OSError, TypeError, ValueError, UnknownKey):
            return None
        if not (is_sound and note.holes.fit(prefix)):
            return None
        if not note.holes.files:
            return wheel
        scratch.mkdir(parents=True, exist_ok=True)
        with_prefix(wheel, scratch / wheel.name, note.holes, prefix)
        return scratch / wheel.name

    def keep(self, wheel: Path, place: BuiltIn) -> None:
        with replacing(self.directory / wheel.name) as scratch:
            try:
                holes = without_prefix(wheel, scratch, place)
            except zipfile.BadZipFile as error:
                raise InstallFailed(f"the build made an unreadable {wheel.name}: {error}") from None
            share_like_parent(scratch)
            note = _Note(FORMAT, wheel.name, hash_file(scratch), holes)
        write_file(self._note, json_text(Schema({}).encode(note)))
