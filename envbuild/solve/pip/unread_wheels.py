"""Resolving with the wheels whose metadata uv could only get by streaming them.

uv is told to stop at such a wheel: it would download it in silence, and also where the server only
refuses HEAD. envbuild reads the metadata, and states it in uv's settings.

One run of uv for each wheel would be slow. So after the first stop, uv takes each release that is
not read yet to need nothing, all that it chooses are read together, and it runs again. A choice
holds once every release in it has been read.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from envbuild.errors import DownloadFailed
from envbuild.fetch.metadata import ReleaseMetadata, readable_requirements
from envbuild.fetch.uv import Uv, UvOutput
from envbuild.fetch.uv_messages import UnreadWheels, UvRefusal, parse_pins
from envbuild.model.requirements import canonical_name
from envbuild.solve.pip.files import FileChooser, KeptPackages


class UnreadWheelReader:
    """Reads wheels' metadata for uv. The distributions in `given` are stubs, and need no read."""

    def __init__(self, uv: Uv, files: FileChooser, given: Collection[str]) -> None:
        self._uv, self._files, self._given = uv, files, given
        self._stop: UnreadWheels | None = None
        self._may_assume = True
        self._left_to_uv: set[str] = set()
        self._needed: set[str] = set()

    def resolve(
        self, run: Callable[[], UvOutput], lines: Sequence[str], kept: KeptPackages
    ) -> UvOutput:
        """Call `run`, which has uv resolve `lines`, until uv has all the metadata that it needs."""
        while True:
            assumed = self._assumed(lines)
            try:
                with self._uv.assuming_no_needs(assumed):
                    answer = run()
            except UnreadWheels as stop:
                if self._stop and not self._read(stop.pins, kept):
                    self._uv.let_stream(stop)
                self._stop = stop
                continue
            except UvRefusal as refusal:
                if not (assumed and refusal.unbuilt):
                    raise
                self._may_assume = False  # The build's own tools may have come without their needs.
                continue
            pins = parse_pins(answer.output)[0]
            unread = {n: pins[n] for n in pins.keys() & assumed if pins[n] not in self._uv.metadata}
            if not unread:
                return answer
            self._left_to_uv |= unread.keys() - self._read(unread.values(), kept)

    def _assumed(self, lines: Sequence[str]) -> set[str]:
        """Return the names whose unread releases uv is to take as needing nothing."""
        if not (self._stop and self._may_assume):
            return set()
        names = self._needed | {canonical_name(each.name) for each in readable_requirements(lines)}
        return names.difference(self._given, self._left_to_uv)

    def _read(self, pins: Iterable[str], kept: KeptPackages) -> set[str]:
        """Give uv the metadata of each new pin that has a wheel, and return those pins' names."""
        new = {re.split("[= ]", pin)[0]: pin for pin in pins if pin not in self._uv.metadata}
        try:
            found = self._files.wheels(sorted(new.values()), kept)
        except UvRefusal:  # A tool that builds on this host may have no file for the target.
            return set()
        except DownloadFailed as error:
            # Offline, uv's own message names the cause and what to do.
            raise (self._stop if self._stop and self._uv.is_offline else error) from None
        for name, (package, metadata) in found.items():
            needs = readable_requirements(metadata.get_all("Requires-Dist", []))
            pin = new[name]
            # A pin also takes a local build of its version, whose metadata must then stand for it.
            version = package.version if " @ " in pin else pin.partition("==")[2]
            self._uv.metadata[pin] = ReleaseMetadata(name, version, tuple(map(str, needs)))
            self._needed.update(canonical_name(each.name) for each in needs)
        return set(found)
