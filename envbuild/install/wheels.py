"""Installing unpacked wheels for any Python and architecture, with nothing resolved or run.

A wheel's files are linked. Only its scripts and its RECORD depend on the prefix, and are written.
"""

import base64
import csv
import hashlib
import io
import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from envbuild.errors import InstallFailed, counted
from envbuild.install.conda_archive import EntryPoint
from envbuild.install.layout import WHEEL_HEADERS, WHEEL_LIBRARY, WHEEL_SCRIPTS, PythonLayout
from envbuild.install.link import Linker
from envbuild.install.relocate import MAX_SHEBANG, entry_point_script, whole_strings, write_hashed
from envbuild.install.store import StoreEntry
from envbuild.prefix import InstallRecord
from envbuild.report import Reporter
from envbuild.util.files import hash_file


class _WrittenFile(NamedTuple):
    """A file that belongs to one prefix. `content` yields it in pieces, since it may be large."""

    content: Callable[[], Iterable[bytes]]
    size: int
    mode: int


class PlacedWheel:
    """Where the files of one unpacked wheel go. Paths are relative to the prefix.

    `metadata` are more files for its `.dist-info`. `fill_holes` puts the prefix in a built file.
    """

    def __init__(
        self,
        name: str,
        entry: StoreEntry,
        layout: PythonLayout,
        *,
        metadata: Mapping[str, bytes] | None = None,
        fill_holes: Callable[[bytes], bytes] = bytes,
    ) -> None:
        self.name, self.entry, self._layout = name, entry, layout
        self._fill_holes = fill_holes
        note = entry.note
        self._dist_info = f"{layout.library}/{note['dist_info']}"
        library, start = f"{layout.library}/", len(WHEEL_LIBRARY)
        paths = [
            library + source[start:]
            if source.startswith(WHEEL_LIBRARY)
            else self._elsewhere(source)
            for source in note["stamped"]
        ]
        # The files that are installed unchanged, to their paths in the entry.
        self.verbatim: dict[str, str] = dict(zip(paths, note["stamped"], strict=True))
        self.hashes: dict[str, str] = dict(zip(paths, note["hashes"], strict=True))
        self.written: dict[str, _WrittenFile] = {}
        self._write_scripts()
        for filename, content in (metadata or {}).items():
            self._add(f"{self._dist_info}/{filename}", content)
        self._complete_record()

    def _elsewhere(self, source: str) -> str:
        """Return the path of a file that lies outside site-packages."""
        if source.startswith(WHEEL_SCRIPTS):
            return f"bin/{source.removeprefix(WHEEL_SCRIPTS)}"
        if source.startswith(WHEEL_HEADERS):
            folder = f"{self._layout.headers}/{self.entry.note['project']}"
            return f"{folder}/{source.removeprefix(WHEEL_HEADERS)}"
        return source

    def _write_scripts(self) -> None:
        """Make the files that name the prefix."""
        note, python = self.entry.note, self._layout.interpreter
        named = {*note["with_holes"], *note["python_scripts"]}
        for path, source in [pair for pair in self.verbatim.items() if pair[1] in named]:
            is_executable = bool((self.entry.directory / source).stat().st_mode & 0o111)
            self._add_pieces(path, partial(self._with_prefix, source), is_executable)
        for point in map(EntryPoint._make, note["entry_points"]):
            script = b"".join(entry_point_script(point, os.fsencode(python)))
            self._add(f"bin/{point.command}", script, is_executable=True)

    def _with_prefix(self, source: str) -> Iterable[bytes]:
        pieces: Iterable[bytes] = whole_strings(f"{self.entry.directory}/{source}")
        if source in self.entry.note["with_holes"]:
            pieces = map(self._fill_holes, pieces)
        if source in self.entry.note["python_scripts"]:
            return [_with_interpreter(b"".join(pieces), self._layout.interpreter)]
        return pieces

    def _complete_record(self) -> None:
        """Add to RECORD the files that are written, or that lie outside site-packages."""
        sizes = {path: file.size for path, file in self.written.items()}
        for path, source in self.verbatim.items():
            if not source.startswith(WHEEL_LIBRARY):
                sizes[path] = os.stat(f"{self.entry.directory}/{source}").st_size
        if sizes:
            record, library = f"{self._dist_info}/RECORD", f"/{self._layout.library}"
            rows = record_rows(
                (posixpath.relpath(f"/{path}", library), self.hashes[path], size)
                for path, size in sorted(sizes.items())
            )
            self._add(record, rows + (self.entry.directory / self.verbatim[record]).read_bytes())

    def _add(self, path: str, content: bytes, *, is_executable: bool = False) -> None:
        self._add_pieces(path, lambda: [content], is_executable)

    def _add_pieces(
        self, path: str, content: Callable[[], Iterable[bytes]], is_executable: bool
    ) -> None:
        digest, size = hashlib.sha256(), 0
        for piece in content():
            digest.update(piece)
            size += len(piece)
        self.verbatim.pop(path, None)
        self.written[path] = _WrittenFile(content, size, 0o755 if is_executable else 0o644)
        self.hashes[path] = digest.hexdigest()


class WheelInstaller:
    """Installs wheels through a linker, and notes their files in the prefix's record.

    A file of conda's is kept, and recorded as a clash if the wheel's differs. Another wheel's is
    replaced, until `settle_overlaps` decides whose stays.
    """

    def __init__(self, reporter: Reporter, linker: Linker, record: InstallRecord) -> None:
        self._reporter, self._linker, self._record = reporter, linker, record
        self.root = linker.prefix
        self._folders = {""}
        self.installed: dict[str, PlacedWheel] = {}
        # Whether one wheel has replaced a file of another with other content.
        self.have_differed = False

    def install(self, wheels: Sequence[PlacedWheel]) -> None:
        """Install wheels as if in their order. Paths that only one has are linked side by side."""
        pip_files = self._record.pip_files
        taken, free = set(pip_files), []
        for wheel in wheels:
            self._make_folders(wheel)
            free.append({p: source for p, source in wheel.verbatim.items() if p not in taken})
            taken.update(wheel.hashes)
        work = [(wheel.entry, files) for wheel, files in zip(wheels, free, strict=True)]
        with self._reporter.progress(f"Installing {counted(len(wheels), 'wheel')}", 1) as advance:
            in_the_way = self._linker.place_all(work)
            advance(1)
        for wheel, files in zip(wheels, free, strict=True):
            contested = wheel.verbatim.keys() - (files.keys() - in_the_way)
            pip_files |= {p: (wheel.name, wheel.hashes[p]) for p in files if p not in contested}
            self.installed[wheel.name] = wheel
            late = sorted([*contested, *wheel.written])
            self.give(wheel.name, [path for path in late if self._may_have(wheel, path)])
            if not wheel.entry.note["has_sound_record"]:
                self._reporter.warning(
                    f"{wheel.entry.note['filename']} has a malformed RECORD, so its files were "
                    "taken as they are"
                )

    def give(self, name: str, paths: Sequence[str]) -> None:
        """Put an installed wheel's files at some paths, in place of any that are there."""
        wheel = self.installed[name]
        for path in paths:
            # Writing into a file would write through its hard link into the store.
            (file := self.root / path).unlink(missing_ok=True)
            if written := wheel.written.get(path):
                write_hashed(str(file), written.content(), written.mode)
            self._record.pip_files[path] = (name, wheel.hashes[path])
        linked = {path: wheel.verbatim[path] for path in paths if path in wheel.verbatim}
        if linked:
            self._linker.place_all([(wheel.entry, linked)])

    def originals(self, name: str) -> dict[str, str]:
        """Map an installed wheel's paths to its own files in the store."""
        wheel = self.installed[name]
        return {
            path: f"{wheel.entry.directory}/{source}" for path, source in wheel.verbatim.items()
        }

    def kept_by(self, wheel: PlacedWheel) -> dict[str, str]:
        """Return those of a wheel's `verbatim` files that no other wheel has since replaced."""
        pip_files, verbatim = self._record.pip_files, wheel.verbatim.items()
        return {p: source for p, source in verbatim if pip_files.get(p, ("",))[0] == wheel.name}

    def _may_have(self, wheel: PlacedWheel, path: str) -> bool:
        """Whether a wheel may take a path, which it may unless conda has it. Note what differs."""
        record, file, sha256 = self._record, self.root / path, wheel.hashes[path]
        if path in record.pip_files:
            other, earlier = record.pip_files[path]
            self.have_differed |= earlier != sha256 and other != wheel.name
        elif os.path.lexists(file):
            if not file.is_file() or hash_file(file) != sha256:
                record.pip_clashes[path] = wheel.name
            return False
        return True

    def _make_folders(self, wheel: PlacedWheel) -> None:
        """Make a wheel's directories, and refuse one that a package's link takes elsewhere."""
        wanted: set[str] = set()
        for folder in {path.rpartition("/")[0] for path in wheel.hashes}:
            while folder not in self._folders and folder not in wanted:
                wanted.add(folder)
                folder = folder.rpartition("/")[0]
        try:
            self._linker.make_directories(sorted(wanted))
        except ValueError as error:
            raise InstallFailed(f"cannot install {wheel.entry.note['filename']}: {error}") from None
        self._folders |= wanted


def record_rows(files: Iterable[tuple[str, str, int]]) -> bytes:
    """Return the lines of RECORD for files, each a path, a sha256 or "", and a size."""
    rows = csv.writer(text := io.StringIO(), lineterminator="\n")
    for path, sha256, size in files:
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256)).rstrip(b"=").decode()
        rows.writerow([path, f"sha256={digest}", size] if sha256 else [path, "", ""])
    return text.getvalue().encode(errors="surrogateescape")


def _with_interpreter(script: bytes, python: str) -> bytes:
    """Replace a script's `#!python` line by one that starts `python`, however long its path."""
    body, shebang = script.partition(b"\n")[2], f"#!{python}\n".encode()
    if len(shebang) <= MAX_SHEBANG and not re.search(r"\s", python):
        return shebang + body
    # After a form feed, `#` starts a comment for Python and not for sh. The usual string in its
    # place would hide the script's docstring, and break `from __future__`.
    launch = f'\f# 2>/dev/null; exec {shlex.quote(python)} "$0" "$@"\n'.encode()
    first, newline, rest = body.partition(b"\n")
    if re.match(rb"#.*coding[:=]", first):  # It counts in the first two lines only.
        return b"#!/bin/sh\n" + first + newline + launch + rest
    return b"#!/bin/sh\n" + launch + body
